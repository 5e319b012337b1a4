#!/usr/bin/env bash
# Read-only volumes, a secret that is replaced, snapshots that go wrong, and a plugin that is silent.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"

stored() { find "$common/$1/snapshots" -mindepth 1 -maxdepth 1 | wc -l; }
snapshot_calls() { grep -c '"method":"CreateSnapshot"' "$common/fragile/started.jsonl"; }
logs() { docker service logs --raw "$1" 2>&1; }

open_lab
start_nodes a
install_plugin a disks wrapped SAMPLE_SECRET=key=hush
install_plugin a fragile wrapped
form_swarm worker
printf hush | docker secret create token - >/dev/null
secret=(--secret "key=$(docker secret inspect -f '{{.ID}}' token)")

say "read-only mounts"
create_volume archive disks --scope multi --sharing readonly "${secret[@]}"
start_service reader archive,readonly 'echo x >/data/written'
within 30 "a write to a read-only volume fails" prints "Read-only file system" logs reader
[[ ! -e $(data disks archive)/written ]] || fail "it has been written"
create_volume feed disks --scope multi --sharing onewriter "${secret[@]}"
start_service follower feed,readonly true
within 30 "doctor names a read-only mount that Docker leaves writable" \
  says a "problem +the service follower mounts feed read-only, but Docker ignores that" doctor
quietly docker service update --detach --label-add csi-shim.never-writes=true follower
within 20 "until the operator vouches for the service" not says a "Docker ignores" doctor
docker service rm reader follower >/dev/null
within 30 "both are released" eval 'reads created archive && reads created feed'

say "a task with two volumes, of which one is free"
create_volume taken disks --sharing none "${secret[@]}"
start_service first taken true
within 30 "another task has the other" runs_on first a
start_service both feed true --mount type=cluster,src=taken,dst=/taken
within 30 "Swarm places it, and it fails" prints "must not be empty" docker service ps --no-trunc both
within 20 "status names the volume" says a "both.*needs the volume taken" status
docker service rm first >/dev/null
within 60 "it runs once that is free" runs_on both a
docker service rm both >/dev/null
within 30 "its volumes are released" reads created feed

say "a snapshot whose answer is lost"
echo "CreateSnapshot after fail=INTERNAL" >"$common/disks/faults"
says a 'cannot take a snapshot of feed: INTERNAL' snapshot create feed lost || fail "the error is not shown"
equals 1 stored disks || fail "the plugin has not taken it"
says a 'the storage may have it as' snapshot rm lost || fail "it is called removed"
says a 'the snapshot lost has failed, but the storage may have it' status || fail "status does not list it"
rm "$common/disks/faults"
within 60 "it is deleted once the plugin answers" equals 0 stored disks

say "a secret that is replaced"
docker secret rm token >/dev/null
printf hush | docker secret create token - >/dev/null
restart_dockerd a
within 60 "the shim is back" says a feed status
says a 'a secret of the volume has been removed' snapshot create feed --timeout 60s || fail "no clear error: $(<"$common/last-output")"
not says a "the proxy was killed" doctor || fail "the proxy has crashed"

say "a snapshot that crashes the plugin"
create_volume brittle fragile
echo "CreateSnapshot crash" >"$common/fragile/faults"
on a csi-shim snapshot create brittle fatal --timeout 1s >/dev/null 2>&1 || true
within 90 "the shim gives it up" says a "problem +the shim has given up the call CreateSnapshot" doctor
throughout 5 "and has sent it twice" equals 2 snapshot_calls
quietly on a csi-shim snapshot rm fatal --force

say "a plugin that does not listen"
quietly on a csi-shim wrap "$shell" --name silent --profile none -- '/busybox sleep 86400'
quietly docker plugin enable silent
restart_dockerd a
docker service create --detach --no-resolve-image --name web "$shell" '/busybox sleep 86400' >/dev/null
within 30 "a service without a volume runs" runs_on web a
