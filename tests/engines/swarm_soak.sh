#!/usr/bin/env bash
# The soak of soak.sh on a real swarm. v2 is a named volume, and the others are cluster volumes.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"
# shellcheck source=tests/engines/soak.sh
source "$engines/soak.sh"

nodes=(a b c d)
declare -A folders zone=([a]=east [b]=east [c]=west [d]=east [v1]=east [v2]=east [v3]=west)

# A writer counts on from what it finds, so two at once repeat a number. It notes each record
# outside the volume once it is written.
# shellcheck disable=SC2016  # The task's shell expands these.
writer='[ -e /data/$VOLUME ] || echo $VOLUME $HOSTNAME >>/common/strays
  n=$(/busybox cat /data/records 2>/dev/null | /busybox wc -l)
  while n=$((n + 1)); echo $n >>/data/records; do echo $n >>/common/noted/$VOLUME; /busybox usleep 500000; done'

# Without a leader, a command may fail and still take effect.
has_writer() { prints "^$1\$" docker service ls --format '{{.Name}}'; }
remove_writer() { docker service rm "$1" || prints "not found" docker service ps "$1"; }
add_writer() {
  local mount=type=cluster,dst=/data,src=$1
  [[ $1 != v2 ]] || mount=$(named wrapped v2)
  has_writer "$1" || serve "$1" "$mount" "$writer" --env "VOLUME=$1" --constraint node.hostname!=a \
    --mount type=bind,src=/common,dst=/common
}

place_of() {
  docker service ps "$1" --filter desired-state=running --format '{{.Node}} {{.CurrentState}}' |
    awk '$2 == "Running" { print $1 }'
}

folder_of() { echo "${folders[$1]}"; }
is_free() { reads created "$1" && equals "" attached wrapped "$1"; }
expect_acknowledged() {
  sort -nuc "$common/noted/$1" || fail "$1 lost records, and they were written again"
  (($(tail -n 1 "$common/noted/$1") <= $(wc -l <"${folders[$1]}/records"))) || fail "$1 lost its last records"
}

# Swarm calls a node down for good if its heartbeat expires just as it connects. On a manager, the shim
# mends that. On a worker it cannot tell, so there the soak's next fault is a kill of dockerd.
is_down_by_race() {
  local id expired connected
  node_is "$1" down && id=$(docker node inspect --format '{{.ID}}' "$1") || return
  expired=$(last_logged "heartbeat expiration for node $id") && connected=$(last_logged "worker $id was successfully") &&
    ((connected >= expired && connected - expired < 500 && $(now_ms) - connected > 30000))
}
# last_logged TEXT: when a manager last did, in milliseconds.
last_logged() {
  local line
  line=$(grep -hF "$1" "$LAB"/nodes/[abc]/dockerd.log | sort | tail -n 1) && date -d "$(cut -d '"' -f 2 <<<"$line")" +%s%3N
}

are_all_ready() {
  equals 4 grep -cE ' Ready +Active( +Leader| +Reachable| +[0-9])' <(docker node ls) && return
  if [[ -z ${ends[d]:-} ]] && is_down_by_race d; then
    say "Swarm calls d down although it is connected" >&3
    kill_engine d
  fi
  false
}
crash_logs() { compgen -G "$LAB/nodes/*/lib/plugins/*/propagated-mount/.csi-shim/crashes" || true; }
kill_any() { kill_child "$@"; }
operate() { on a csi-shim "$@"; }
grow() { operate resize "$1" "$2G" --timeout 20s; }

back_up() {
  operate backup create "$@" --to $s3 --keep 2 --image "$restic_image" --secret RESTIC_PASSWORD \
    --secret AWS_ACCESS_KEY_ID --secret AWS_SECRET_ACCESS_KEY
}

boot() {
  lab up "$1"
  trust_registry "$1"
}

kill_engine() {
  say "killing dockerd on $1"
  restart_dockerd "$1" -KILL
}

# For longer than the other managers wait for a leader.
# shellcheck disable=SC2016  # The inner shell expands these.
freeze_engine() {
  say "freezing dockerd on $1, for 20 s"
  on "$1" sh -c 'pid=$(cat /run/docker.pid); kill -STOP $pid; (sleep 20; kill -CONT $pid) >/dev/null 2>&1 3>&- 9>&- &'
}

drain() {
  docker node update --availability drain "$1" &&
    equals "" docker node ps -q --filter desired-state=running "$1"
}
undrain() { docker node update --availability active "$1"; }

# The lab's nodes cannot pull their images again.
prune() {
  on "$1" docker system prune --all --force --volumes || return
  on "$1" docker image inspect $shell || import_image "$1" $shell busybox 'ENTRYPOINT ["/busybox", "sh", "-c"]'
  on "$1" docker image inspect $restic_image || import_restic "$1"
}

# furnish NODE [SETTING...]
furnish() {
  install_plugin "$1" wrapped wrapped "SAMPLE_ZONE=${zone[$1]}" "${failover_settings[@]}" "${@:2}"
  import_restic "$1"
}

replace_node() {
  say "cutting the power of $1, and removing it"
  lab down "$1"
  within 60 "it is removed" docker node rm --force "$1"
  rm -rf "$LAB/nodes/$1"/{srv,lib}
  boot "$1"
  furnish "$1" "SAMPLE_NODE_ID=$1-$2"
  join "$1" worker
}

roll_out_newer_shim() {
  local node
  make_newer_shim
  timeout=120s quietly roll_out wrapped --replace --registry $repository
  for node in "${nodes[@]}"; do has_this_shim "$node" wrapped || fail "$node was not upgraded"; done
  say "upgraded the shim on all nodes"
}

open_lab
start_nodes "${nodes[@]}"
start_s3
start_fence "${nodes[@]}"
start_registry "${nodes[@]}"
each "${nodes[*]}" furnish
form_swarm manager b c
join d worker
for key in "${!backup_secrets[@]}"; do printf %s "${backup_secrets[$key]}" | docker secret create "$key" - >/dev/null; done
mkdir "$common/noted"
printf '%s\n' '* delay=100ms' 'ControllerPublishVolume node=b delay=1s' 'ControllerUnpublishVolume delay=700ms' \
  >"$common/wrapped/faults"
for volume in v1 v3; do
  create_volume $volume wrapped --scope single --sharing onewriter --topology-required "zone=${zone[$volume]}"
done
quietly docker volume create --driver wrapped --opt "csi-shim.topology=zone=${zone[v2]}" v2
within 20 "v2 is created" reads created v2
for volume in "${volumes[@]}"; do
  folders[$volume]=$(data wrapped "$volume")
  touch "${folders[$volume]}/$volume"
done

soak

[[ ! -e $common/strays ]] || fail "a task started without its data: $(<"$common/strays")"
expect_no_calls wrapped .two_nodes "a volume was with two live nodes"
# The shim keeps a config for each snapshot and each grown disk.
for name in $(operate snapshot list --json | jq -r '.snapshots[].name'); do quietly operate snapshot rm "$name"; done
quietly docker volume rm "${volumes[@]}"
# Failovers stay on record for a day, and a deleted volume's last backup for some minutes.
# The other entries of a deleted volume go within five minutes.
leftovers() {
  docker service ls --format '{{.Name}}'
  docker config ls --format '{{.Name}}' | sed -E '/^csi-shim-(failover|last-backup)-/d'
  docker volume ls --cluster -q --filter driver=wrapped:latest
}
within 400 "nothing else of the shim's is left" equals "" leftovers
say passed
