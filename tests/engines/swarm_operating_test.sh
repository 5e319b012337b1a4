#!/usr/bin/env bash
# What a rollout's plan says, what may not stop a rollout, and advice that is followed to the letter.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

install_plugins() {
  install_plugin "$1" zonal bare SAMPLE_NO_STAGE=1 "SAMPLE_ZONE=$([[ $1 == a ]] && echo east || echo west)"
  install_plugin "$1" share wrapped SAMPLE_NO_ATTACH=1 SAMPLE_MAKE_STAGING=1
}
open_lab
start_nodes a b
start_registry a b
each "a b" install_plugins
form_swarm manager b
plain() {
  quietly docker service create --detach --no-resolve-image --stop-grace-period 0s --name "$@" "$shell" '/busybox sleep 86400'
}

say "verify, just after the swarm has begun"
says a "read on b.*share:latest works" verify share || fail "it has not waited for the nodes"
not grep -E 'csi-shim: (repair|kept|done)' "$LAB"/nodes/*/dockerd.log || fail "routine work is in Docker's log"

say "an update that starts the new task first"
create_volume data share
start_service db data "$sign" --update-order start-first --constraint node.hostname==b
within 30 "the service runs" runs_on db b
update --force db
within 20 "status names the order" says a "start-first.*docker service update" status
quietly on a sh -c "$(on a csi-shim status --json | jq -r '.waits[0].remedy' | grep -o 'docker service update.*') --no-resolve-image"
within 60 "its remedy ends the wait" equals "b b" log_of share data

say "the plan"
create_volume far zonal --topology-required zone=west
roll_out zonal --replace --registry $repository --dry-run
shows "The volume far lies in zone=west, so it will be kept from a\."

say "services without volumes do not stop a rollout"
plain once --restart-condition none --constraint node.hostname==b
plain web --replicas 4 --constraint node.hostname==b
within 30 "they run" runs_on web "b b b b"
{ within 120 "b is drained" prints b:drain availability && docker service scale --detach web=2; } &
roll_out share --replace --setting CSI_SHIM_SETTLE_TIME=9s
wait $!
shows "b: change .*CSI_SHIM_SETTLE_TIME"
prints CSI_SHIM_SETTLE_TIME=9s on b docker plugin inspect share || fail "b has its old plugin"

say "a plugin whose unstage fails is swapped for one that works"
roll_out share --replace --setting 'SAMPLE_FAULTS=NodeUnstageVolume fail=INTERNAL'
make_newer_shim
roll_out share --replace --setting SAMPLE_FAULTS=
within 60 "its service runs again" runs_on db b
for node in a b; do
  has_this_shim $node share || fail "$node has its old plugin"
  equals 1 sh -c "$engines/lab enter $node docker image ls -q --filter label=csi-shim.role=rollout | sort -u | wc -l" ||
    fail "$node has kept the images of earlier rollouts: $(on $node docker image ls)"
done
docker service rm db once web >/dev/null
within 30 "the volume is released" reads created data

say "a host that no longer gets the plugin's mounts, as can happen after a kill of dockerd"
rm "$(data share data)/log"
on b mount --make-rprivate "$(dirname "$(state_dir b share)")"
start_service again data "$sign" --constraint node.hostname==b
within 60 "the task gets its volume by itself" equals b log_of share data
on b grep -q "restarting the plugin" "$(state_dir b share)/trace.jsonl" || fail "the mounts were never hidden"
! prints Rejected docker service ps again || fail "a task was rejected on the way"
docker service rm again >/dev/null
within 60 "the volume is released" reads created data

say "the steps that take the shim from the leader"
roll_out share --undo
shows "a keeps its shim while it leads. On b, run"
manager=b
while read -r step; do
  within 60 "$step" with_login sh -c "$step"
done < <(sed -n 's/^  \(docker\|csi-shim\)/\1/p' "$common/last-output")
for node in a b; do has_no_shim $node share || fail "$node has kept its shim"; done
start_service after data "$sign" --constraint node.hostname==a
within 60 "the bare plugin serves the volume" prints " a$" log_of share data
say passed
