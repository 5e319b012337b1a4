#!/usr/bin/env bash
# A slow attach or detach holds up no other node, and still ends with the plugin's own answer.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

attaches_of() { calls ".method == \"ControllerPublishVolume\" and .volume_id == \"$(csi_id "$1")\""; }
has_begun() { grep -q "\"$(csi_id "$1")\"" <(grep "${2:-ControllerPublishVolume}" "$storage/started.jsonl"); }

start_cluster 2
give_controllers "observe repair"
install_plugin split with
for volume in broken slow unwanted quick; do create_volume $volume; done

touch "$storage/hold"
faults "ControllerPublishVolume volume=$(csi_id broken) hang while=/storage/hold fail=NOT_FOUND"
write broken broken nodes=n2
within 30 "an attach hangs" has_begun broken
for job in slow unwanted; do write $job $job nodes=n2; done
write quick quick nodes=n1
within 30 "a job on another node runs meanwhile" runs quick
not has_begun slow || fail "a second attach for n2 was sent"
stop unwanted
rm "$storage/hold"
within 90 "the job that waited runs" runs slow
holds job/slow/allocations 'length == 1' || fail "an allocation was used up"
equals 1 attaches_of slow || fail "its attach was repeated"
within 90 "the attach that fails ends its allocation" has_failed broken
prints "NotFound" api GET job/broken/allocations || fail "Nomad does not have the plugin's error"
within 90 "the volume of the job that was stopped is free" is_free unwanted

touch "$storage/hold"
faults "ControllerUnpublishVolume volume=$(csi_id slow) hang while=/storage/hold"
stop slow
within 60 "a detach hangs" has_begun slow ControllerUnpublishVolume
stop quick
within 30 "a volume on another node is freed meanwhile" is_free quick
write later unwanted nodes=n1
within 30 "and a job starts there" runs later
is_claimed slow || fail "Nomad was told that the detach is done"
rm "$storage/hold"
within 30 "the detach ends, and so does the claim" is_free slow
holds job/slow/allocations 'map(.ClientStatus) == ["complete"]' || fail "the refusals failed its allocation"

access=multi-node-multi-writer
create_volume shared "{\"RequestedCapabilities\": [{\"AccessMode\": \"$access\", \"AttachmentMode\": \"file-system\"}]}"
touch "$storage/hold"
faults "ControllerPublishVolume volume=$(csi_id shared) hang while=/storage/hold"
for node in n1 n2; do write "on-$node" shared nodes=$node access=$access; done
within 30 "the attach of a volume that two nodes share is deferred" traced "\"deferred\".*\"$(csi_id shared)\""
rm "$storage/hold"
for node in n1 n2; do within 90 "its job on $node runs" runs "on-$node"; done
equals 2 attaches_of shared || fail "it was attached $(attaches_of shared) times"
say passed
