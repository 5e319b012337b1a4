#!/usr/bin/env bash
# Attaches that collide or fail, and detaches that fail: first as Nomad has them, then with the shim.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

disks=("zookeeper["{0..7}"]")

collisions() { calls '.violation // "" | test("already in use")'; }
detaches() { calls ".method == \"ControllerUnpublishVolume\" and .volume_id == \"$1\""; }
has_started() { equals 8 allocations "$1" 'running|failed'; }

start_cluster 3
give_controllers "observe repair"
install_plugin split without
for volume in "${disks[@]}" broken busy stubborn adopted left; do create_volume "$volume"; done

say "Without the shim"
if older_than 1.6.1; then
  faults 'ControllerPublishVolume delay=500ms'
  write bare zookeeper count=8 nodes=n2
  within 60 "8 allocations on one node have started or failed" has_started bare
  (($(allocations bare failed) > 0 && $(collisions) > 0)) || fail "no attaches collided"
  say "$(allocations bare failed) of them failed, as their attaches collided"
  stop bare
fi
write adopted adopted nodes=n1
faults "ControllerPublishVolume volume=$(csi_id busy) fail=ABORTED times=1" \
  "ControllerUnpublishVolume volume=$(csi_id stubborn) fail=INTERNAL"
write stubborn stubborn nodes=n3
within 30 "a job runs" runs stubborn
stop stubborn
repeats=1
if older_than 1.6.0; then repeats=100; fi
storm() { (($(detaches "$(csi_id stubborn)") > repeats)); }
within 30 "a failing detach was sent over $repeats times" storm
faults "ControllerPublishVolume volume=$(csi_id busy) fail=ABORTED times=1"
within 30 "the detach has succeeded" is_free stubborn
within 30 "nothing is stopping" holds allocations 'all(.DesiredStatus == "run" or .ClientStatus != "running")'
write unlucky busy nodes=n3
within 30 "one passing error fails the allocation" has_failed unlucky
if older_than 1.6.0; then throughout 4 "its claim stays" is_claimed busy; fi

say "With the shim"
stop adopted
within 30 "the last job has stopped" is_free adopted
install_plugin split with
within 20 "what was left claimed is free" is_free busy "${disks[@]}"

before=$(collisions)
since=$(($(now_ms) * 1000))
faults 'ControllerPublishVolume delay=500ms'
write zookeeper zookeeper count=8 nodes=n2
write other adopted nodes=n3
within 60 "8 allocations on one node all run" equals 8 allocations zookeeper running
equals "$before" collisions || fail "attaches collided"
attaches() {
  jq -se "map(select(.method == \"ControllerPublishVolume\" and .start > $since)) |
    map(select(.node_id == \"disk-n3\")) as [\$other] | map(select(.node_id == \"disk-n2\")) | $1" \
    "$storage/calls.jsonl" >/dev/null
}
attaches 'sort_by(.start) | [.[:-1], .[1:]] | transpose | all(.[0].end <= .[1].start)' ||
  fail "attaches to one node overlapped"
# Later versions make only one call at a time.
if older_than 1.6.1; then
  attaches "any(.start < \$other.end and \$other.start < .end)" || fail "an attach to another node waited"
fi
stop zookeeper
stop other
within 40 "all 8 volumes are free" is_free "${disks[@]}" adopted

faults "ControllerPublishVolume volume=$(csi_id busy) fail=ABORTED times=4" \
  "ControllerPublishVolume volume=$(csi_id broken) fail=INVALID_ARGUMENT" \
  "ControllerUnpublishVolume volume=$(csi_id stubborn) fail=INTERNAL"
write lucky busy nodes=n3 linger=10
write doomed broken nodes=n1
within 30 "an attach that fails for good fails its allocation" has_failed doomed
within 15 "it leaves no claim" is_free broken
within 30 "four passing errors do not" runs lucky

stop lucky
write doomed-again broken nodes=n1
within 30 "another allocation fails while one is stopping" has_failed doomed-again
while runs lucky; do
  is_attached_to busy n3 || ! runs lucky || fail "a volume was taken from an allocation that is stopping"
  sleep 0.3
done
within 15 "both volumes are free once it has stopped" is_free broken busy
has_all_records lucky busy || fail "records are lost"

write stubborn stubborn nodes=n3
within 30 "a job runs" runs stubborn
id=$(csi_id stubborn)
before=$(detaches "$id")
stop stubborn
within 30 "its detach fails" not equals "$before" detaches "$id"
calm() { (($(detaches "$id") - before <= 25)); }
throughout 4 "three controllers together send it at most 25 times" calm
faults
within 15 "the volume is free once the plugin recovers" is_free stubborn

# The plugin's record gets an attachment of which neither Nomad nor a shim has heard.
record=$storage/state/volumes/$(csi_id left).json
jq '.attachments = {"disk-n1": {device: "/dev/sample9", single_node: true}}' "$record" >"$record.new"
mv "$record.new" "$record"
acting=$(api GET var/csi-shim/sample/acting | jq .Items.holder)
killed=$(acting_node)
kill_child "$killed" controller proxy
within 10 "its supervisor starts it again" shim "$killed" controller status
put var/csi-shim/sample/lease/disk-n2 '{"Items": {"format": "1", "holder": "one that has died"}}'
write blocked left nodes=n2
throughout 3 "an attach waits for the lease of a holder that has died" is_attached_to left n1
within 20 "the lease ends, and an unused attachment that is in the way is undone" is_attached_to left n2
within 3 "another shim acts in place of one that was killed" holds var/csi-shim/sample/acting ".Items.holder != $acting"
within 30 "the job runs" runs blocked
within 15 "nothing of the shim's is left among the volumes" holds 'volumes?type=csi' 'all(.ID | startswith("csi-shim") | not)'

# The client's certificate is sound, but does not vouch for the server.
cp "$common/tls/client.pem" "$common/tls/shim/ca.pem"
within 20 "a server that cannot be verified is not trusted" prints "not trusted" shim n1 controller status
write unwatched adopted nodes=n3
within 30 "a mount that the shim cannot check is held" traced "waits for Nomad's API"
throughout 3 "and its task does not start" not runs unwatched
cp "$common/tls/ca.pem" "$common/tls/shim/ca.pem"
within 60 "it starts once Nomad answers" runs unwatched
within 20 "a mended certificate is read without a restart" not prints "cannot" shim n1 controller status
