#!/usr/bin/env bash
# One writer with a plugin that has no attach step and gives all nodes one ID, when only an agent
# hangs, and when the server restarts just as the next allocation mounts. No clone overwrites its source.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

share='"/busybox", "env", "SAMPLE_LAX=1", "SAMPLE_NO_ATTACH=1", "SAMPLE_NO_STAGE=1", "/csi-shim", "serve", "--place-options=subDir", "--"'
lines() { wc -l <"$storage/volumes/$(csi_id db)/records"; }
# shellcheck disable=SC2016  # The inner shell expands this.
signal_agent() { on "$1" sh -c 'kill "-$0" "$(cat /run/nomad.pid)"' "$2"; }

csi_ids=([n1]=same [n2]=same [n3]=same)
start_cluster 3
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with "$share"
within 20 "doctor names the shared ID" prints 'CSI ID.*same' on n1 csi-shim doctor
create_volume db
write db db nodes=n2
within 30 "a job runs on n2" runs db n2
write db db 'nodes=n2|n3'

# On a share, the name chooses the folder, and Nomad lets two volumes have one name.
clone=$(jq -n --arg source "$(csi_id db)" '{Volumes: [{ID: "copy", Name: "db", PluginID: "sample", CloneID: $source,
  RequestedCapabilities: [{AccessMode: "single-node-writer", AttachmentMode: "file-system"}]}]}')
refusal=$(api PUT volume/csi/copy/create "$clone" 2>&1) && fail "a clone has got its source's folder"
[[ $refusal == *"would be overwritten"* ]] || fail "the clone has failed for another reason: $refusal"

signal_agent n2 STOP
within 40 "the node of the agent that hangs is down" node_is n2 down
create_volume other # Nomad looks at its claims every five minutes, and when any volume changes.
within 60 "the next allocation waits, and status says why" \
  waits n3 '.service == "db" and (.text | test("n2.*may still be writing"))'
# Nomad fails an allocation whose claim finds no server, so the claim has to be made first.
within 90 "its mount has been asked for" traced 'its mount waits for node n2, which is not ready'
written=$(lines)
# The mount that waits is asked for again and again, also while there is no server.
signal_agent n1 KILL
throughout 15 "nothing is mounted while there is no server" not is_mounted_on n3
start_agent n1
within 90 "the server is back" prints 4647 api GET status/leader
throughout 10 "nor after its restart" not is_mounted_on n3
(($(lines) > written)) || fail "the first writer has stopped, so this proves nothing"

signal_agent n2 CONT
within 120 "the job runs again once that node has let go" runs db 'n[23]'
within 10 "its records are whole, from one writer at a time" has_all_records db db
