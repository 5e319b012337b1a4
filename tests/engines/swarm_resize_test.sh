#!/usr/bin/env bash
# Usage and resizing, for a volume in use on a worker, while shims are killed and the leader changes.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

install_plugins() {
  touch "$common/secrets-$1.toml"
  install_plugin "$1" disks wrapped SAMPLE_SECRET=key=hush "CSI_SHIM_SECRETS_FILE=/common/secrets-$1.toml" \
    CSI_SHIM_METRICS=127.0.0.1:9808
  install_plugin "$1" cold wrapped SAMPLE_OFFLINE_EXPAND=1
  install_plugin "$1" basic wrapped SAMPLE_BASIC=1
}
# usage NODE VOLUME JQ-FILTER
usage() { on "$1" csi-shim status --usage --json | jq -rc ".volumes[] | select(.name == \"$2\") | $3"; }
# has_size NODE VOLUME GIB: its disk and its file system.
has_size() { equals "[$3,$3]" usage "$1" "$2" '[.size_bytes, .total_bytes] | map(. / 1073741824)'; }
has_begun() { prints "\"method\":\"$1\"" cat "$common/disks/started.jsonl"; }
# hang METHOD: its calls wait from now on.
hang() {
  : >"$common/disks/started.jsonl"
  echo "$1 hang" >"$common/disks/faults"
}
count_mounts() { calls disks .method | grep -c NodePublishVolume; }
task() { docker service ps -q --filter desired-state=running db; }

open_lab
start_nodes a b c
each "a b c" install_plugins
form_swarm manager b
join c worker
printf hush | docker secret create token - >"$common/token"
create_volume db disks --required-bytes 1G --secret "key=$(<"$common/token")"
create_volume idle cold --required-bytes 1G
create_volume plain basic
start_service db db '/busybox head -c 3000000 /dev/urandom >/data/file' --constraint node.hostname==c
start_service plain plain true --constraint node.hostname==c
within 30 "the tasks run on the worker" eval 'runs_on db c && runs_on plain c'
first_task=$(task)

say "usage"
within 15 "a follower has the worker's figures" equals '[3000000,1073741824,2]' \
  usage b db '[.used_bytes, .total_bytes, .used_inodes]'
bytes=$(sha256sum <"$(data disks db)/file")
within 15 "and says where they are unknown" \
  says a 'plain .*unknown: the plugin lacks GET_VOLUME_STATS.*idle +1GiB .*unknown: it is not mounted.*db +1GiB +2.861MiB +1GiB +1%' status --usage
within 5 "the worker's metrics have them" prints '^csi_shim_volume_used_bytes\{.*\} (3000000|3e\+06)$' \
  on c busybox wget -qO- http://127.0.0.1:9808/metrics

say "refusals"
says a 'it has 1GiB, and a volume is never made smaller' resize db 512m || fail "a smaller size passes"
says a 'basic:latest cannot grow.*EXPAND_VOLUME' resize plain 2G || fail "a missing capability is not named"
says c 'worker: run this on a manager' resize vol-1 2G --state-dir "$(state_dir c disks)" || fail "a worker does not refuse"
equals "" docker config ls -q || fail "a refusal has changed something"
echo "ControllerExpandVolume fail=OUT_OF_RANGE" >"$common/disks/faults"
says a 'cannot resize db: OUT_OF_RANGE' resize db 900T || fail "the plugin's refusal is not shown"
rm "$common/disks/faults"

say "under the running task"
says b 'db has 1.5GiB\.$' resize db 1.5g --timeout 40s || fail "resize fails"
within 15 "disk and file system have grown" has_size b db 1.5
says a '^db has 1.5GiB\.$' resize db 1536MB || fail "it cannot be repeated"
says a 'never made smaller' resize db 1.2G || fail "the true size is forgotten"

say "shims are killed"
hang ControllerExpandVolume
on b csi-shim resize db 2G --timeout 90s >"$common/resize.log" &
resizing=$!
within 15 "the disk is growing" has_begun ControllerExpandVolume
within 5 "and the command says so" grep -q "^growing the disk" "$common/resize.log"
kill_child a proxy disks
hang NodeExpandVolume
within 40 "the file system is growing" has_begun NodeExpandVolume
mounts=$(count_mounts)
kill_child c proxy disks
rm "$common/disks/faults"
# Swarm asks the plugin about its node every 20 s. If the kill fails that call, Swarm repeats the
# node's mounts, which bring the secret, and lists no plugin on that node until it asks again.
is_told() { grep -q "^growing the file system: on c, NodeExpandVolume.*secrets file" "$common/resize.log"; }
is_mounted_again() { (($(count_mounts) > mounts)); }
within 20 "the command says that the worker lacks the secret, unless a mount brings it" eval 'is_told || is_mounted_again'
printf '[secrets]\nkey = "hush"\n' >"$common/secrets-c.toml"
wait "$resizing" || fail "resize fails: $(<"$common/resize.log")"
within 45 "it is finished" has_size a db 2

say "the leader changes, and the command has ended"
hang ControllerExpandVolume
says a 'timed out while growing the disk' resize db 3G --timeout 4s || fail "resize does not time out"
within 15 "the disk is growing" has_begun ControllerExpandVolume
quietly docker node demote a
manager=b
kill_child a proxy disks
rm "$common/disks/faults"
within 60 "the new leader finishes it" has_size b db 3
equals "$first_task" task || fail "the task was replaced"
equals "$bytes" sha256sum <"$(data disks db)/file" || fail "the data has changed"

say "a plugin that grows only detached volumes"
start_service idle idle true --constraint node.hostname==c
within 30 "it is in use" runs_on idle c
says b 'grows only volumes that are detached' resize idle 2G || fail "that is not said"
docker service rm idle >/dev/null
quietly on b csi-shim wait idle --timeout 30s
says b 'idle has 2GiB. Its file system grows when it is next mounted' resize idle 2G --timeout 30s || fail "resize fails"
start_service idle idle true --constraint node.hostname==c
within 40 "and so it does" has_size b idle 2

docker service rm db idle plain >/dev/null
quietly on b csi-shim wait db idle plain --timeout 60s
docker volume rm db idle plain >/dev/null
within 30 "nothing of the shim's is left" equals "" own_objects
for plugin in disks cold; do expect_no_calls "$plugin" .violation "a call was out of order"; done
! grep -rq hush "$LAB"/nodes/*/lib/plugins/*/propagated-mount/.csi-shim/{trace,ledger}* || fail "a file has the secret"
