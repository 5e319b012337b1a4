#!/usr/bin/env bash
# `wrap --all-nodes` on a swarm of one node, and then with failures. The plugin has no attach step.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

open_lab
start_nodes a b
start_registry a b
each "a b" install_plugin sample bare SAMPLE_NO_ATTACH=1

# start_rollout ARGUMENT...: in the background, with its process ID in /run/wrap.pid.
start_rollout() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  with_login sh -c 'echo $$ >/run/wrap.pid; exec csi-shim wrap --all-nodes "$@"' sh "$@" \
    >"$common/last-output" 2>&1 &
}

# interrupt [SIGNAL]
interrupt() {
  # shellcheck disable=SC2016  # The inner shell expands these.
  on a sh -c 'kill "-$0" "$(cat /run/wrap.pid)"' "${1:-INT}"
  not wait $! || fail "the command did not report that it was interrupted"
}

# The task that was stopped takes seconds to end.
runs_again() { prints ^Running docker service ps slow --filter desired-state=running --format '{{.CurrentState}}'; }

say "a swarm of one node"
form_swarm worker
create_volume data sample
create_volume shared sample --scope multi --sharing all
start_service db data 'echo rows >>/data/table' --constraint node.hostname==a
within 30 "a service runs" runs_on db a
roll_out sample --replace --registry $repository --dry-run
shows "a: put the shim in front"
has_no_shim a sample || fail "--dry-run has swapped the plugin"
roll_out sample --replace
has_this_shim a sample || fail "a has no shim"
runs_on db a || fail "the command has ended before the service ran again"

say "Swarm still has the bare plugin's capabilities"
within 20 "doctor says so" says a "sends no attaches until its leader changes" doctor
start_service agent shared true --mode global
within 60 "a global service gets its volume all the same" runs_on agent a
docker service rm agent >/dev/null
within 30 "and lets it go" reads created shared

join b worker
within 30 "doctor names a node that is bare" says a "node b has not answered.*--all-nodes" doctor
start_service slow shared 'trap "" TERM' --constraint node.hostname==b --stop-grace-period 4s
within 30 "a service runs there" runs_on slow b

say "a plugin that cannot start is put back"
not roll_out sample --replace --mount /absent:/absent || fail "the rollout went on"
shows "stopped at node a: the old plugin is back: cannot enable.*/absent"
not prints /absent docker plugin inspect sample || fail "a was not put back"
has_no_shim b sample || fail "b was changed after the failure"
equals "a:active b:active" availability || fail "the nodes are left as $(availability)"
within 30 "its service runs again" runs_again

say "so is one that starts, but mounts nothing, even after Ctrl-C"
broken=(sample --replace --setting 'SAMPLE_FAULTS=NodeStageVolume node=b fail=INTERNAL')
start_rollout "${broken[@]}"
within 90 "it waits for the service" said "b: waiting for its services"
not with_login csi-shim wrap sample --replace --all-nodes --dry-run >"$common/second" 2>&1 ||
  fail "a second command has taken over"
grep -q "another csi-shim wrap --all-nodes is at work" "$common/second" || fail "$(cat "$common/second")"
written=$(plugin_home b sample)/rootfs/written
echo meanwhile >"$written"
interrupt
shows "b: timed out waiting for slow to run again"
shows "stopped at node b: the old plugin is back"
has_no_shim b sample || fail "b was not put back"
equals meanwhile cat "$written" || fail "what the new plugin wrote is lost"
equals "a:active b:active" availability || fail "the nodes are left as $(availability)"
within 60 "its service runs again" runs_again

say "and after a kill, by the next run"
start_rollout "${broken[@]}"
within 90 "it waits for the service" said "b: waiting for its services"
interrupt KILL
# The next run's clean-up may get no further than its first step.
docker service rm "$(docker service ls -q --filter label=csi-shim.role=rollout-end)" >/dev/null
within 30 "the job ends" equals "" on b docker ps -q --filter label=csi-shim.role=rollout
says a "has set node b to .*, and has not finished" doctor || fail "doctor does not name b"
# Swarm looks for a node's plugins every 20 s.
timeout=30s not roll_out "${broken[@]}" || fail "the rollout went on"
shows "b: timed out waiting for slow to run again"
shows "stopped at node b: the old plugin is back"
has_no_shim b sample || fail "b was not put back"
equals "a:active b:active" availability || fail "the nodes are left as $(availability)"
within 60 "its service runs again" runs_again

say "Ctrl-C"
start_rollout sample --replace
within 60 "it drains b" prints b:drain availability
interrupt
shows "stopped at node b: interrupted"
equals "a:active b:active" availability || fail "the nodes are left as $(availability)"
within 30 "its service runs again" runs_again

say "a power cut in the middle of a swap"
start_rollout sample --replace
until compgen -G "$LAB/nodes/b/lib/plugins/csi-shim-swap-*/previous" >/dev/null; do kill -0 $!; done
lab down b
not wait $! || fail "the command did not report the loss of b"
shows "stopped at node b: it has gone down"
roll_out sample --replace
shows "b: skip it, because it is down"
lab up b
trust_registry b
within 30 "b is back, and paused while its plugin is disabled" prints "b +Ready +Pause" docker node ls
roll_out sample --replace
shows "b: finish the swap"
shows "b: waiting for its services"
has_this_shim b sample || fail "b has no shim"
equals "a:active b:active" availability || fail "the nodes are left as $(availability)"
within 60 "its service runs again" runs_again
docker service rm slow >/dev/null

say "a new version of the plugin, from an image that only the manager has"
echo 2 >"$common/bin/version"
tar -C "$common/bin" -c csi-shim version | docker import --change 'ENTRYPOINT ["/csi-shim"]' - sample:2 >/dev/null
roll_out sample --replace --profile none
timeout=30s not roll_out sample:2 --name sample --replace --setting 'SAMPLE_FAULTS=NodeStageVolume fail=INTERNAL' \
  -- sample-plugin || fail "the rollout went on"
shows "stopped at node a: the old plugin is back"
[[ ! -e $(plugin_home a sample)/rootfs/version ]] || fail "a has kept a part of the new version"
within 60 "the service runs again" runs_on db a
roll_out sample:2 --name sample --replace --setting SAMPLE_FAULTS= -- sample-plugin
for node in a b; do
  equals 2 cat "$(plugin_home $node sample)/rootfs/version" || fail "$node has the old version"
  prints SAMPLE_NO_ATTACH=1 on $node docker plugin inspect sample || fail "$node has lost a setting"
  prints CSI_SHIM_PROFILE=none on $node docker plugin inspect sample || fail "$node has lost its profile"
done

say "a leader that has heard of attaches keeps its shim"
restart_dockerd a
within 60 "the service runs again" runs_on db a
within 30 "doctor is content" not says a "sends no attaches" doctor
within 30 "b is back" prints "b +Ready" docker node ls
roll_out sample --undo
shows "a keeps its shim"
has_this_shim a sample || fail "the leader has lost its shim"
has_no_shim b sample || fail "b has kept its shim"
equals rows sort -u "$(data sample data)/table" || fail "the data is lost"
say passed
