#!/usr/bin/env bash
# Services come and go on a real swarm with two zones, while processes are killed, nodes lose their
# power or network, and the operator drains, prunes, resizes, takes snapshots and upgrades the shim.
# At the end no record is lost or on a root disk, no volume had two writers, every service runs, and
# then every volume reads "created".
#
# SEED chooses the events, and SOAK_SECONDS how long they go on.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/rollout.sh
source "$engines/rollout.sh"

seed=${SEED:-1}
length=${SOAK_SECONDS:-300}
[[ $seed$length =~ ^[0-9]+$ ]] || fail "SEED and SOAK_SECONDS must be whole numbers"
volumes=(v1 v2 v3)
declare -A wanted zone=([a]=east [b]=east [c]=west [v1]=east [v2]=east [v3]=west)

# A writer counts on from what it finds, so two at once repeat a number. It notes each record
# outside the volume once it is written.
# shellcheck disable=SC2016  # The task's shell expands these.
writer='[ -e /data/$VOLUME ] || echo $VOLUME $HOSTNAME >>/common/strays
  n=$(/busybox cat /data/records 2>/dev/null | /busybox wc -l)
  while n=$((n + 1)); echo $n >>/data/records; do echo $n >>/common/noted/$VOLUME; /busybox usleep 200000; done'

toggle_service() {
  if [[ ${wanted[$1]:-} ]]; then
    say "removing the service on $1"
    docker service rm "$1" >/dev/null
    wanted[$1]=
  else
    say "creating a service on $1"
    start_service "$1" "$1" "$writer" --env "VOLUME=$1" --mount type=bind,src=/common,dst=/common
    wanted[$1]=yes
  fi
}

# The machine comes back empty and under a new CSI ID, as one of an autoscaling group does.
replace_node() {
  say "cutting the power of $1, and removing it"
  lab down "$1"
  within 60 "it is removed" docker node rm --force "$1"
  rm -rf "$LAB/nodes/$1"/{srv,lib}
  lab up "$1"
  trust_registry "$1"
  install_in_zone "$1" "SAMPLE_NODE_ID=$1-$((++replaced))"
  join "$1" worker
}

install_in_zone() { install_plugin "$1" wrapped wrapped "SAMPLE_ZONE=${zone[$1]}" "${@:2}"; }

cut_power() {
  say "cutting the power of $1"
  lab down "$1"
  lab up "$1"
  if [[ $1 == a ]]; then start_registry a; else trust_registry "$1"; fi
  within 60 "the swarm answers" docker node ls
}

partition() {
  lab link "$1" down
  within 60 "$1 is cut off, and counts as down" prints " $1 +Down" docker node ls
  lab link "$1" up
}

drain() {
  docker node update --availability drain "$1" >/dev/null
  within 120 "$1 is drained" equals "" docker node ps -q --filter desired-state=running "$1"
  docker node update --availability active "$1" >/dev/null
}

# The lab's nodes cannot pull the writers' image again.
prune() {
  say "pruning $1"
  on "$1" docker system prune --all --force --volumes >/dev/null
  on "$1" docker image inspect $shell >/dev/null 2>&1 ||
    import_image "$1" $shell busybox 'ENTRYPOINT ["/busybox", "sh", "-c"]'
}

# The shim may have just been killed.
manage() { within 120 "csi-shim $*" on a csi-shim "$@" --timeout 100s; }

upgrade() {
  within 180 "every node is ready" not prints "Down|Unknown" docker node ls
  within 180 "every service runs" all_wanted_run
  make_newer_shim
  quietly roll_out wrapped --replace --registry $repository
  for node in a b c; do has_this_shim $node wrapped || fail "$node was not upgraded"; done
  say "upgraded the shim on all nodes"
}

all_wanted_run() {
  local volume
  for volume in "${volumes[@]}"; do
    [[ -z ${wanted[$volume]:-} ]] || prints . tasks "$volume" Running || return
  done
}

open_lab
start_nodes a b c
start_registry a b c
each "a b c" install_in_zone
form_swarm worker b c
mkdir "$common/noted"
printf '%s\n' '* delay=100ms' 'ControllerPublishVolume node=b delay=1s' 'ControllerUnpublishVolume delay=700ms' \
  >"$common/wrapped/faults"
for volume in "${volumes[@]}"; do
  create_volume "$volume" wrapped --scope single --sharing onewriter --topology-required "zone=${zone[$volume]}"
  touch "$(data wrapped "$volume")/$volume"
  toggle_service "$volume"
done
within 60 "the services run" all_wanted_run

say "seed $seed, for $length s"
RANDOM=$seed
replaced=0 size=1 events=0
nodes=(a b c)
kinds=(toggle{,,,,,} proxy{,} plugin dockerd power{,} replace partition drain prune resize snapshot upgrade)
round=()
end=$((SECONDS + length))
while ((SECONDS < end || ${#round[@]})); do
  node=${nodes[RANDOM % 3]} worker=${nodes[RANDOM % 2 + 1]} volume=${volumes[RANDOM % 3]}
  # The kinds come in shuffled rounds, and the last is finished, so that a short soak has them all.
  ((${#round[@]})) || shuffle round "${kinds[@]}"
  case ${round[0]} in
    toggle) toggle_service "$volume" ;;
    proxy | plugin) kill_child "$node" "${round[0]}" ;;
    dockerd)
      restart_dockerd "$node" -KILL
      within 60 "the swarm answers" docker node ls
      ;;
    power) cut_power "$node" ;;
    replace) replace_node "$worker" ;;
    partition) partition "$worker" ;;
    drain) drain "$node" ;;
    prune) prune "$node" ;;
    resize) manage resize "$volume" "$((++size))G" ;;
    snapshot) manage snapshot create "$volume" --keep 2 ;;
    upgrade) upgrade ;;
  esac
  round=("${round[@]:1}")
  events=$((events + 1))
  sleep "$((RANDOM % 3)).5"
done

within 180 "the faults have stopped, and every service runs" all_wanted_run
for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || toggle_service "$volume"; done
for volume in "${volumes[@]}"; do
  within 180 "$volume reads \"created\"" reads created "$volume"
  within 90 "and is detached" equals "" attached wrapped "$volume"
  records=$(data wrapped "$volume")/records
  seq "$(wc -l <"$records")" | cmp -s - "$records" || fail "$volume had two writers"
  sort -nuc "$common/noted/$volume" || fail "$volume lost records, and they were written again"
  (($(tail -n 1 "$common/noted/$volume") <= $(wc -l <"$records"))) || fail "$volume lost its last records"
done
[[ ! -e $common/strays ]] || fail "a task started without its data: $(<"$common/strays")"
expect_no_calls wrapped .two_nodes "a volume was with two live nodes"
say "$(cat "$common"/wrapped/volumes/*/records | wc -l) records, none lost, in $events events"

# The shim keeps a config for each snapshot and each grown disk.
for name in $(on a csi-shim snapshot list --json | jq -r '.snapshots[].name'); do manage snapshot rm "$name"; done
docker volume rm "${volumes[@]}" >/dev/null
within 30 "nothing of the shim's is left" equals "" own_objects
