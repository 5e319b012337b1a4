#!/usr/bin/env bash
# What people type on their first day, a plugin that is slow to get ready, and `verify`.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

open_lab
start_nodes a b
mkdir "$common/disks"
printf '%s fail=UNAVAILABLE\n' Probe >"$common/disks/faults"
each "a b" install_plugin disks wrapped SAMPLE_SHORT_NAMES=1
form_swarm worker b

say "a plugin whose Probe fails, and a driver without its tag, size or sharing"
docker volume create -d disks --type mount --scope multi typed >/dev/null
start_service typed typed 'echo here >/data/file' --constraint node.hostname==b
within 30 "the service runs" runs_on typed b
rm "$common/disks/faults"
equals here cat "$(data disks typed)/file" || fail "it did not write to the plugin's storage"
equals disks:latest docker volume inspect -f '{{.Driver}}' typed || fail "its driver has no tag"
equals b attached disks typed || fail "it is not attached"
docker service rm typed >/dev/null

say "two names that the plugin takes for one"
create_volume customer-database-1 disks
docker volume create -d disks:latest --type mount customer-database-2 >/dev/null
within 10 "the second is refused" says a "customer-database-2.*holds the volume customer-database-1" status
reads "pending creation" customer-database-2 || fail "it got the other's disk"
docker volume rm --force customer-database-2 >/dev/null

say "a global service, after the images are pruned"
create_volume shared disks --scope multi --sharing all
within 15 'the first volume reads "created"' reads created typed
for node in a b; do
  on "$node" docker system prune --all --force >/dev/null
  import_image "$node" "$shell" busybox 'ENTRYPOINT ["/busybox", "sh", "-c"]'
done
start_service agent shared true --mode global
within 15 "it runs on both nodes" runs_on agent "a b"
docker service rm agent >/dev/null
within 30 'its volume reads "created"' reads created shared

say "verify"
state() { docker volume ls -q && docker service ls -q && docker config ls -q && ls "$common"/disks/{volumes,snapshots}; }
within 10 "nothing of the shim's is left" equals "" own_objects
before=$(state)
# verifies STATUS PATTERN ARGUMENT...
verifies() {
  local output status=0
  output=$(on a "${@:3}" 2>&1) || status=$?
  [[ $status == "$1" && ${output//$'\n'/ } =~ $2 ]] || fail "${*:3}: $status, $output"
  within 10 "${*:3} exits with $1, and leaves nothing" equals "$before" state
}
printf hush | docker secret create token - >/dev/null
verifies 0 'ok .*s  create ok .*write on a .*read on a .*read on b .*snapshot .*restore .*read on .*check the source .*clone .*usage on .*resize on .*read after the resize .*delete' \
  csi-shim verify disks --size 1M --opt tier=fast --secret key=token
echo "NodeStageVolume node=b fail=DATA_LOSS" >"$common/disks/faults"
verifies 1 'read on b failed: NodeStageVolume: DATA_LOSS' csi-shim verify disks
echo "CreateSnapshot fail=INTERNAL" >"$common/disks/faults"
# After such an error the storage may have the snapshot, so it stays listed.
says a 'snapshot failed: INTERNAL' verify disks || fail "the error is not shown: $(<"$common/last-output")"
grep -q 'its snapshot is left' "$common/last-output" || fail "what is left is not named: $(<"$common/last-output")"
left=$(grep -o 'csi-shim snapshot rm .*' "$common/last-output")
says a 'has failed, but the storage may have it' status || fail "status does not list it"
quietly on a sh -c "$left --force"
within 30 "it goes on the operator's word" equals "$before" state
echo "CreateVolume fail=PERMISSION_DENIED" >"$common/disks/faults"
verifies 1 'create failed: CreateVolume: PERMISSION_DENIED' csi-shim verify disks
echo "NodePublishVolume delay=2s" >"$common/disks/faults"
verifies 1 'failed: timed out' csi-shim verify disks --timeout 1s
verifies 1 'failed: interrupted' timeout --preserve-status -s INT 1 csi-shim verify disks
# shellcheck disable=SC2016  # The inner shell expands these.
verifies 1 'failed: interrupted' sh -c 'csi-shim verify disks & sleep 1; kill $!; sleep 0.05; kill $!; wait $!'
verifies 1 'does not report the plugin absent:latest' csi-shim verify absent
