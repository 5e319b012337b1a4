#!/usr/bin/env bash
# Plugins that lose data as real ones do, each of which `verify` has to find. Then swaps that would
# leave kept disks unprotected.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b
# Its topology names one node, although its storage is shared.
for node in a b; do
  install_plugin $node local wrapped SAMPLE_ZONE=$node SAMPLE_BASIC=1 CSI_SHIM_TOPOLOGY=ignore
done
install_plugin a reformat wrapped SAMPLE_REFORMAT=1
install_plugin a owners wrapped SAMPLE_COPY_DROPS_OWNERS=1
install_plugin a in-place wrapped SAMPLE_COPY_IN_PLACE=1
install_plugin a grown wrapped SAMPLE_GROWN_STAGE_FAILS=1
install_plugin a disks wrapped
form_swarm worker b
within 30 "b reports its plugin" prints local:latest docker node inspect b

# finds PLUGIN PATTERN [STATUS], in the background.
finds() {
  {
    local output status=0
    output=$(on a csi-shim verify "$1" 2>&1) || status=$?
    [[ $status == "${3:-1}" && $output =~ $2 ]] || fail "verify $1: $status, $output"
    say "$1: ${output##*$'\n'}"
  } &
  runs+=($!)
}
await_runs() {
  local run failed=0
  for run in "${runs[@]}"; do wait "$run" || failed=1; done
  runs=()
  ((!failed)) || fail "verify has missed a fault"
}

runs=()
finds reformat 'read on a failed: .*erases a volume'
finds owners "read on a failed: the copy has lost its files' owners"
finds in-place "check the source on a failed: .*in its source's place"
finds grown 'read after the resize on a failed: .*resize2fs.*CAP_SYS_RESOURCE'
finds local 'ok .*read on b' 0
echo "NodeStageVolume hang while=/common/hold" >"$common/disks/faults"
touch "$common/hold"
finds disks 'write on a failed: the new volume has files already'
within 60 "a scratch volume is created" prints . ls "$common/disks/volumes"
folder=$(echo "$common"/disks/volumes/*)
echo precious >"$folder/rows"
rm "$common/hold"
await_runs
within 15 "nothing of the shim's is left" equals "" own_objects
equals rows ls "$folder" || fail "a folder that had files was changed"
equals "$folder" find "$common" -mindepth 3 -maxdepth 3 '(' -path '*/volumes/*' -o -path '*/snapshots/*' ')' ||
  fail "a disk or a snapshot is left"

say "kept disks"
create_volume imported disks --opt "csi-shim.import=${folder##*/}"
create_volume kept disks --opt csi-shim.keep=true
create_volume removed disks --opt csi-shim.keep=true
create_volume plain disks
docker volume rm removed >/dev/null
within 20 "one is removed" not docker volume inspect removed
for options in --undo "--undo --all-nodes"; do
  # shellcheck disable=SC2086  # Some are two words.
  prints "disks:latest: imported, kept, [^ ]+ .its volume is removed.; add --force" \
    on a csi-shim wrap disks $options || fail "wrap $options did not refuse"
done

# frees: a service has used the plain volume, and Swarm has it back.
frees() {
  start_service user plain true --constraint node.hostname==a
  within 60 "a service runs" runs_on user a
  docker service rm user >/dev/null
  within 30 "its volume is released" reads created plain
}
prints "will know to keep imported, kept" on a csi-shim wrap disks --replace --no-docker-socket ||
  fail "the kept disks were not named"
frees
quietly on a csi-shim wrap disks --replace --docker-socket
prints '"sees_cluster": *true' on a csi-shim status --json --state-dir "$(state_dir a disks)" ||
  fail "the shim does not have its API back"
prints "^Warning: .*imported, kept" on a csi-shim wrap disks --undo --force || fail "--force did not warn"
not prints serve docker plugin inspect -f '{{.Config.Entrypoint}}' disks || fail "it is still wrapped"
say passed
