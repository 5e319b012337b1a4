# shellcheck shell=bash disable=SC2154,SC2034  # It shares its variables with trial.sh.
# The trial on a swarm of two guests. The database starts on the worker b, and a is the manager.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "${BASH_SOURCE[0]}")/swarm.sh"

guests="a b" here=b there=a
lacks='CREATE_DELETE_SNAPSHOT|CLONE_VOLUME|EXPAND_VOLUME|can fill its whole share'
# What every volume and `verify` are given.
volume_flags=()

wrap_plugin() {
  furnish "$1"
  on "$1" csi-shim wrap "$image" --name trial "${wrap_words[@]}" 2>&1 | sed "s/^/  $1: /" | cut -c 1-240
  ((${#settings[@]} == 0)) || on "$1" docker plugin set trial "${settings[@]}"
  quietly on "$1" docker plugin enable --timeout 120 trial
  on "$1" sync
}

# Once there is a swarm to keep the secrets.
make_volume_flags() {
  local secret id
  for secret in "${secrets[@]}"; do
    id=$(printf %s "${secret#*=}" | docker secret create "${secret%%=*}" -)
    volume_flags+=(--secret "${secret%%=*}=$id")
  done
  volume_flags+=("${options[@]/#/--opt=}")
}

start_engine() {
  open_lab
  start_storage
  start_nodes a b
  say "the guests are up"
  each "a b" wrap_plugin
  docker swarm init --advertise-addr 192.0.2.1 >/dev/null
  join b worker
  make_volume_flags
  # Docker does not sync all of its own files, which a machine that has run for a minute would have.
  each "a b" on sync
}

boot() { lab up "$1"; }

is_refused() { prints "$lacks" on a csi-shim explain "$1"; }
is_decided() { reads created "$1" || is_refused "$1"; }

# make_volume NAME FLAG...
make_volume() {
  docker volume create --driver trial:latest --type mount --scope single --sharing none \
    "${volume_flags[@]}" "${@:2}" "$1" >/dev/null || return
  within 240 "$1 is created" is_decided "$1"
  reads created "$1" && return
  on a csi-shim explain "$1"
  docker volume rm --force "$1" >/dev/null
  return 1
}

create_data() { make_volume "$1" --required-bytes "${size}M"; }

# create_copy snapshot|volume SOURCE NAME. A snapshot has the name of its volume.
create_copy() { make_volume "$3" "${copy_options[@]/#/--opt=}" --opt "csi-shim.from-$1=$2"; }

take_snapshot() { on a csi-shim snapshot create "$1" "$1" --timeout 4m; }
resize_volume() { on a csi-shim resize "$1" "${2}M" --timeout 3m; }

is_deleted() { prints "^data " docker volume ls --cluster && not prints "^$1 " docker volume ls --cluster; }

remove_volume() {
  within 120 "$1 is free" reads created "$1"
  docker volume rm "$1" >/dev/null
  within 120 "and is deleted" is_deleted "$1"
}

# run_database VOLUME: on $here, or within the constraint $places.
run_database() {
  local mount=type=cluster,source=$1,target=/data
  if docker service inspect db >/dev/null 2>&1; then
    local constraint=(--constraint-rm "node.hostname==$there" --constraint-add "node.hostname==$here")
    quietly docker service update --detach --no-resolve-image --replicas 1 "${constraint[@]}" \
      --mount-add "$mount" db
  else
    quietly docker service create --detach --no-resolve-image --name db --network host \
      --stop-signal INT --stop-grace-period 60s --constraint "${places:-node.hostname==$here}" \
      --mount "$mount" --mount type=bind,source=/common,target=/common,readonly \
      "$postgres_image" sh /common/postgres
  fi
}

stop_database() {
  quietly docker service scale --detach db=0
  within 120 "the database has stopped" reads created data
}

# is_running VOLUME: whether the database's container on $here has that volume.
is_running() {
  local task
  task=$(docker service ps db -q --filter desired-state=running --filter "node=$here") &&
    equals "running $1" docker inspect --type task "$task" --format \
      '{{.Status.State}} {{range .Spec.ContainerSpec.Mounts}}{{if eq .Target "/data"}}{{.Source}}{{end}}{{end}}'
}

verify_plugin() { on a csi-shim verify trial --size "${size}M" --timeout 15m "${volume_flags[@]}"; }

evidence() {
  local node
  tail -n 5 "$LAB"/nodes/*/host.log
  for node in $(printf '%s\n' a "$here" "$there" | sort -u); do
    lab resume "$node"
    echo "== $node"
    grep -E 'level=(error|fatal)' "$LAB/nodes/$node/dockerd.log" | tail -n "${EVIDENCE_LINES:-10}" | cut -c 1-400
    on "$node" timeout 60 sh -c 'dmesg | tail -n 5; csi-shim status; csi-shim trace --local | tail -n 20
      docker ps -aq | head -n 2 | xargs -rn 1 docker logs --tail 8' 2>&1 | cut -c 1-400
  done
  on a timeout 20 docker service ps db --no-trunc --format '{{.Node}} {{.DesiredState}} {{.CurrentState}} {{.Error}}'
}
