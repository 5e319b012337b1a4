#!/usr/bin/env bash
# Forced drains and unmounts that fail: first as Nomad has them, then with the shim.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

# How many detaches have succeeded between a stage and its unstage.
early_detaches() {
  jq -s 'reduce (sort_by(.end)[] | select(.code == "OK")) as $call ({early: 0};
    if $call.method == "NodeStageVolume" then .[$call.volume_id + $call.node] = 1
    elif $call.method == "NodeUnstageVolume" then .[$call.volume_id + $call.node] = 0
    elif $call.method == "ControllerUnpublishVolume" then .early += (.[$call.volume_id + $call.node_id] // 0)
    else . end) | .early' "$storage/calls.jsonl"
}
outlook='.volumes[].outlook[]?.remedy'

start_cluster 3
older_than 1.9.7 && skip "older versions go on calling a plugin that they have told to stop"
install_plugin monolith without
for volume in bare data; do create_volume "$volume"; done

say "Without the shim"
write bare bare nodes=n3 linger=2
write db data 'nodes=n2' linger=8
within 30 "a job runs" runs bare
within 30 "and another" runs db
# A drain would fail the plugin's deployment, and Nomad would then stop its next update after one node.
within 30 "the plugin's deployment has ended" holds job/sample/deployments 'all(.Status == "successful")'
force_drain n3
within 30 "after a forced drain, Nomad detaches a volume that is still mounted" not equals 0 early_detaches
is_mounted_on n3 || fail "it was unmounted after all"
stop bare

say "With the shim"
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with
make_eligible n3
within 40 "what that drain left mounted is freed" is_free bare
before=$(early_detaches)
within 20 "a mount that is older than the shim is noted" holds 'vars?prefix=csi-shim/sample/mounted' 'length == 1'

# Without a change to its tasks, so that the allocation stays where it is.
write db data 'nodes=n[23]' linger=8
force_drain n2
within 40 "in a forced drain, the shim unmounts once the user has ended" not is_mounted_on n2
traced '"NodeUnstageVolume".*"origin":"shim"' || fail "the unstage was not the shim's"
within 5 "and then ends" equals 0 allocations sample running n2
within 40 "the job runs on another node" runs db n3
within 10 "with its data" has_all_records db data

# This user takes longer to stop than the plugin may.
make_eligible n2
create_volume slow
within 30 "the plugin is back" plugin_is_up 3
write slow slow nodes=n2 linger=100
within 30 "a job that is slow to stop runs" runs slow
force_drain n2

faults "NodeUnpublishVolume volume=$(csi_id data) fail=INTERNAL"
stop db
within 40 "another node's shim names a failing unmount" \
  prints "still mounted on node n3, where its unmount fails.*NodeUnpublishVolume: INTERNAL" \
  eval 'on n1 csi-shim status --json | jq -r ".volumes[] | .outlook[]?.text + .last_error"'
is_attached_to data n3 || fail "it was detached after a failed unmount"
restart_agent n3
faults
within 40 "it is freed once the unmount works, although Nomad's client has restarted" is_free data

within 40 "a volume whose plugin has ended first is reported" remedy_of n1 "$outlook" 'nomad node eligibility'
is_attached_to slow n2 || fail "it was detached while it is mounted"
stop slow
follow n1 "$outlook" 'nomad node eligibility'
within 50 "the plugin is back, and the volume is freed" is_free slow
equals "$before" early_detaches || fail "a mounted volume was detached"

# As a node leaves it that was rebooted after such a drain, with no plugin to say so.
write slow slow nodes=n2
within 30 "the job runs again" runs slow
faults "NodeUnpublishVolume fail=INTERNAL"
force_drain n2
within 70 "the plugin has ended with its volume mounted" equals 0 allocations sample running n2
stop slow
faults
# shellcheck disable=SC2016  # The inner shell expands these.
on n2 sh -c 'grep -oE "/srv/nomad/client/csi/[^ ]*/(per-alloc|staging)/[^ ]*" /proc/mounts | sort -u | xargs umount'
within 20 "the remedy for a volume that was unmounted by hand is given" remedy_of n1 "$outlook" 'nomad var purge'
follow n1 "$outlook" 'nomad var purge'
within 20 "and ends the claim" is_unclaimed slow
