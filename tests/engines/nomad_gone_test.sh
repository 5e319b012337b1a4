#!/usr/bin/env bash
# Nodes that die and are purged: first as Nomad has them, then with the shim.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

secret=hunter2-kept-in-nomad
secrets_file="[volumes.\"locked@team\"]
secrets = { password = \"$secret\" }
mount-flags = [\"noatime\"]"

# All that Nomad shows of a registration, but for what changes by itself.
registration() {
  api GET "$(volume_path "$1")" | jq 'with_entries(select(.key |
    test("Alloc|Index$|Healthy$|Expected$|^(Access|Attachment)Mode$|Time$") | not))'
}
created_at() { api GET "$(volume_path "$1")" | jq .CreateIndex; }
explains() { prints "$2" shim "$(acting_node)" controller explain "$1"; }

start_cluster 4
put namespace/team '{"Name": "team"}'
give_controllers "observe repair"
install_plugin split without
create_volume early
create_volume plain '{"Parameters": {"tier": "fast"}, "RequestedCapacityMin": 1048576, "RequestedCapacityMax": 2097152,
  "MountOptions": {"FSType": "ext4"}}'
create_volume locked@team "{\"Secrets\": {\"password\": \"$secret\"},
  \"MountOptions\": {\"FSType\": \"xfs\", \"MountFlags\": [\"noatime\"]}}"
plain=$(registration plain)
locked=$(registration locked@team)
locked_index=$(created_at locked@team)

say "Without the shim"
write early early nodes=n4
within 30 "a job runs" runs early
lab down n4
purge n4
write early early 'nodes=n[12]'
create_volume other # Any write to the table of volumes makes Nomad try.
if older_than 1.10.0; then
  within 10 "Nomad cannot release the claim" grep -q "missing external node ID" "$LAB/nodes/n1/nomad.log"
fi
pinned() { is_attached_to early n4 && ! runs early 'n[12]'; }
throughout 3 "its volume stays attached to the purged node" pinned
# Older versions fail an allocation that asks for its claim while the plugin is being updated.
if older_than 1.10.0; then stop early; fi

say "With the shim"
give_controllers "observe repair" 'volumes.early.secrets = {}'
install_plugin split with
if older_than 1.10.0; then
  within 30 "the claim ends" is_unclaimed early
  write early early 'nodes=n[12]'
fi
within 70 "it came too late to note the node's CSI ID, and asks for it" traced "no other attachment is known"
within 20 "the operator's word detaches the volume" shim n1 controller release early --node-gone disk-n4
within 70 "the job runs, at Nomad's next try" runs early
stop early
within 40 "it is free" is_free early

write plain plain nodes=n3
write locked@team locked nodes=n3
within 30 "one job runs" runs plain
within 30 "a job in another namespace runs" runs locked@team
within 10 "it has written" test -s "$common/journal/locked@team"
lab down n3
within 40 "their node is down" node_is n3 down
untouched() { is_attached_to plain n3 && is_attached_to locked@team n3 && is_claimed plain; }
throughout 6 "nothing is taken from a node that is only down" untouched
within 10 "explain says why" explains plain "may still be writing"

# A collection also removes the lost allocations, so that the claims name no node any more.
stop plain
stop locked@team
purged=$SECONDS
purge n3
put system/gc
write plain-again plain 'nodes=n[12]'
write locked-again@team locked 'nodes=n[12]'
within 30 "after the purge, the blocked job runs on another node" runs plain-again
((SECONDS - purged <= 30)) || fail "that was over 30 s after the purge"
equals "$plain" registration plain || fail "the registration has changed: $(registration plain)"
within 10 "it has the old records" has_all_records plain plain

if older_than 1.10.0; then
  within 20 "the shim says what is missing for the volume with mount flags" explains locked "its mount-flags"
  if ! equals "$locked_index" created_at locked@team || ! is_attached_to locked@team n3; then
    fail "it was changed all the same"
  fi
  give_controllers "observe repair" "$secrets_file"
  within 30 "once the secrets file has that, its job runs too" runs locked-again@team
  within 5 "the trace shows the replacement" traced '"cause":"replace"'
else
  within 30 "the job whose volume has secrets runs too" runs locked-again@team
  equals "$locked_index" created_at locked@team || fail "its registration was replaced without need"
fi
equals "$locked" registration locked@team || fail "the registration has changed: $(registration locked@team)"
(($(calls '.method == "NodeStageVolume" and .fs_type == "xfs" and .mount_flags == 1') == 2)) ||
  fail "the mount flags were not restored"
within 15 "no notes of the gone nodes are left" holds 'vars?prefix=csi-shim/sample/attached' 'length == 2'
within 15 "nor of their mounts" holds 'vars?prefix=csi-shim/sample/mounted' 'length == 2'
within 15 "and no saved registration" holds 'vars?prefix=csi-shim/sample/saved' 'length == 0'
! grep -rqa "$secret" "$LAB"/nodes/*/srv/nomad/client/csi/*/sample/.csi-shim --devices=skip ||
  fail "a secret is in the shim's files"
