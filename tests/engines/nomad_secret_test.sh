#!/usr/bin/env bash
# On a Nomad that needs a new registration after a purge: a secret that no file has.
NOMAD_VERSION=1.5.6
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

# The plugin refuses any call without this secret.
strict='"/busybox", "env", "SAMPLE_SECRET=key=sesame", "/csi-shim", "serve", "--"'
created_through() {
  grep -qs "\"CreateVolume\".*\"$2\"" "$LAB/nodes/$1/srv/nomad/client/csi/monolith/sample/.csi-shim/trace.jsonl"
}
warns() { prints "if the node that has the volume $2@default dies" on "$1" csi-shim doctor; }

start_cluster 3
older_than 1.10.0 || skip "later versions end the claim of a purged node by themselves"
apply_policy observe sample
apply_policy repair sample
install_plugin monolith with "$strict"

# Nomad picks a controller at random. The hard case is a survivor that does not make the repairs.
within 20 "a shim makes the repairs" acting_node
survivor=n1 doomed=n3
[[ $(acting_node) != n1 ]] || survivor=n2
[[ $(acting_node) != n3 ]] || doomed=n2
n=0
until created_through "$survivor" "db$n"; do create_volume "db$((++n))" '{"Secrets": {"key": "sesame"}}'; done
volume=db$n
write first "$volume" "nodes=$doomed"
within 30 "a job runs" runs first
within 10 "it has written" test -s "$common/journal/first@default"
! warns "$survivor" "$volume" || fail "doctor warns although the secret is at hand"

lab down "$doomed"
stop first
purge "$doomed"
write second "$volume"
within 30 "after the purge, the job runs on another node" runs second
within 10 "with its data" has_all_records first "$volume"
equals 0 calls '.code == "UNAUTHENTICATED"' || fail "a call lacked the secret"
! grep -rqa sesame "$LAB"/nodes/*/srv/nomad/client/csi/*/sample/.csi-shim --devices=skip ||
  fail "the secret is in the shim's files"

kill_child "$survivor" monolith proxy
within 20 "once a restart has lost the secret, doctor says so before a node dies" warns "$survivor" "$volume"
