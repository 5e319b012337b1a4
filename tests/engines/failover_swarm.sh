# shellcheck shell=bash disable=SC2154,SC2034  # It shares its variables with failover.sh.
# The words of failover.sh, for a swarm.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "${BASH_SOURCE[0]}")/swarm.sh"
# shellcheck source=tests/engines/failover.sh
source "$engines/failover.sh"

# start_engine N: of these nodes, the first three are managers.
start_engine() {
  nodes=(a b c d e)
  nodes=("${nodes[@]:0:$1}")
  open_lab
  start_nodes "${nodes[@]}"
}

# run_plugin NAME SETTING...
run_plugin() { each "${nodes[*]}" install_plugin "$1" wrapped "${@:2}"; }

# The swarm is formed only now, because a node takes up to 20 s to report a plugin that comes later.
await_plugins() {
  local node
  if equals inactive docker info -f '{{.Swarm.LocalNodeState}}'; then
    form_swarm manager b c
    for node in "${nodes[@]:3}"; do join "$node" worker; done
  fi
  within 60 "the nodes have reported their plugins" equals $((${#nodes[@]} * ${#ports[@]})) count_plugins
}
count_plugins() { docker node inspect "${nodes[@]}" | jq '[.[].Description.CSIInfo[]?] | length'; }

run_fence() { start_fence "${nodes[@]}"; }

# shellcheck disable=SC2016  # The task's shell expands this.
write='while :; do echo $HOSTNAME >>/data/log; /busybox sleep 1; done'

# start_on NODE VOLUME [OPTION...]
start_on() {
  create_volume "$2" "${2%%-*}" "${@:3}"
  start_service "$2" "$2" "$write" --constraint "node.hostname==$1"
}

# bind_to NODE VOLUME, and unbind_from NODE VOLUME, which restarts nothing.
bind_to() { quietly docker service update --detach --no-resolve-image --constraint-add "node.hostname==$1" "$2"; }
unbind_from() { quietly docker service update --detach --no-resolve-image --constraint-rm "node.hostname==$1" "$2"; }

# place_of VOLUME: where its task is meant to run, and does.
place_of() {
  docker service ps "$1" --filter desired-state=running --format '{{.Node}} {{.CurrentState}}' |
    awk '$2 == "Running" { print $1 }'
}

# turns VOLUME: how many writers have had it, if one that comes again counts again.
turns() { uniq "$(data "${1%%-*}" "$1")/log" | wc -l; }

# A manager that was cut off would start elections when it returns, which take up to 40 s.
# shellcheck disable=SC2016  # The inner shell expands this.
silence() { on "$1" sh -c 'kill -STOP "$(cat /run/docker.pid)"'; }

operate() { on "$@"; }
revive() { lab up "$1"; }
has_let_go() { equals "" on "$1" docker ps -q --filter "ancestor=$shell" && equals "" mounts_on "$1"; }
leader() { docker node ls --format '{{.Hostname}} {{.ManagerStatus}}' | awk '$2 == "Leader" { print $1 }' | grep .; }
