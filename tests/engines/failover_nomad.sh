# shellcheck shell=bash disable=SC2154,SC2034  # It shares its variables with failover.sh.
# The words of failover.sh, for Nomad.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "${BASH_SOURCE[0]}")/nomad.sh"
# shellcheck source=tests/engines/failover.sh
source "$engines/failover.sh"

start_engine() { start_cluster "$1"; }

# run_plugin NAME SETTING...: the sample monolith under that name. Without
# settings, it is bare.
run_plugin() {
  local words=
  (($# == 1)) || words=$(printf '"%s", ' /busybox env "${@:2}" /csi-shim serve --)
  mkdir "$common/$1"
  apply_policy observe "$1"
  apply_policy repair "$1"
  sed "s/\"sample\"/\"$1\"/" "$jobs/sample-monolith.nomad.hcl" |
    nomad job run -detach -var shim=/common/bin/csi-shim -var "storage=/common/$1" -var "prefix=[$words]" - >/dev/null
}

await_plugins() {
  within 90 "the plugins are healthy" holds 'plugins?type=csi' \
    "map(select(.NodesHealthy == ${#nodes[@]} and .ControllersHealthy == ${#nodes[@]})) | length == ${#ports[@]}"
}

# As the shipped job, on one more client. That has this machine's programs, and no Docker.
run_fence() {
  install_fence "${nodes[@]}"
  agent_config n12 none | sed -e "s,/common/,$common/,; s,/srv/,$LAB/nodes/fence/,; s/docker,//" \
    -e 's/sample_node_id .*/csi_shim_fence = "true"/; /^plugin "docker"/,$d' >"$LAB/nodes/fence/nomad.hcl"
  lab host fence 12 "$NOMAD" agent -config "$LAB/nodes/fence/nomad.hcl"
  quietly nomad var put nomad/jobs/fence "token=$fence_token"
  quietly nomad job run -detach -var "folder=$fence" -var address=192.0.2.12 - <"$fence/fence.nomad.hcl"
  await_fence
}

# start_on NODE VOLUME
start_on() {
  create_volume "$2" "{\"PluginID\": \"${2%%-*}\"}"
  bind_to "$1" "$2"
}

# bind_to NODE VOLUME, and unbind_from NODE VOLUME, which restarts nothing.
bind_to() { write "$2" "$2" "nodes=$1"; }
unbind_from() { write "$2" "$2"; }

# place_of VOLUME: where its task is meant to run, and does.
place_of() {
  api GET "job/$1/allocations" | jq -r '.[] | select(.DesiredStatus == "run" and .ClientStatus == "running").NodeName'
}

# turns VOLUME: how many writers have had it, if one that comes again counts again.
turns() { cut -d ' ' -f 2 "$common/${1%%-*}/volumes/$(csi_id "$1")/records" | uniq | wc -l; }

silence() { lab link "$1" down; }
operate() { as_operator "$@"; }

revive() {
  lab up "$1"
  start_agent "$1"
}

has_let_go() {
  equals "" on "$1" docker ps -q --filter name=^write- &&
    not prints '/csi/[a-z]+/[a-z]+/(staging|per-alloc)/' on "$1" cat /proc/mounts
}
