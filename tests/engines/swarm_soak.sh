#!/usr/bin/env bash
# Services come and go on a real swarm while the proxy, the plugin, dockerd and whole nodes are killed.
# At the end no record is lost, no volume had two writers, and every volume reads "created".
#
# SEED chooses the events, and SOAK_SECONDS how long they go on.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

seed=${SEED:-1}
length=${SOAK_SECONDS:-300}
[[ $seed$length =~ ^[0-9]+$ ]] || fail "SEED and SOAK_SECONDS must be whole numbers"
volumes=(v1 v2 v3)
declare -A wanted address=([b]=2 [c]=3)

# A writer counts on from what it finds, so two at once repeat a number. It notes each record
# outside the volume once it is written.
# shellcheck disable=SC2016  # The task's shell expands these.
writer='n=$(/busybox cat /data/records 2>/dev/null | /busybox wc -l)
  while n=$((n + 1)); echo $n >>/data/records; do echo $n >>/common/noted/$VOLUME; /busybox usleep 200000; done'

toggle_service() {
  if [[ ${wanted[$1]:-} ]]; then
    say "removing the service on $1"
    docker service rm "$1" >/dev/null
    wanted[$1]=
  else
    say "creating a service on $1"
    start_service "$1" "$1" "$writer" --env "VOLUME=$1" --constraint node.role==worker \
      --mount type=bind,src=/common,dst=/common
    wanted[$1]=yes
  fi
}

# The machine comes back empty and under a new CSI ID, as one of an autoscaling group does.
replace_node() {
  say "cutting the power of $1, and removing it"
  lab down "$1"
  within 60 "it is removed" docker node rm --force "$1"
  rm -rf "$LAB/nodes/$1"/{srv,lib}
  lab up "$1" "${address[$1]}"
  install_plugin "$1" wrapped wrapped "SAMPLE_NODE_ID=$1-$((++replaced))"
  join "$1" worker
}

all_wanted_run() {
  local volume
  for volume in "${volumes[@]}"; do
    [[ -z ${wanted[$volume]:-} ]] || prints . tasks "$volume" Running || return
  done
}

open_lab
start_nodes a b c
each "a b c" install_plugin wrapped wrapped
form_swarm worker b c
mkdir "$common/noted"
echo '* delay=100ms' >"$common/wrapped/faults"
for volume in "${volumes[@]}"; do
  create_volume "$volume" wrapped --scope single --sharing onewriter
  toggle_service "$volume"
done
within 60 "the services run" all_wanted_run

say "seed $seed, for $length s"
RANDOM=$seed
replaced=0
nodes=(a b c)
end=$((SECONDS + length))
while ((SECONDS < end)); do
  node=${nodes[RANDOM % 3]} worker=${nodes[RANDOM % 2 + 1]}
  case $((RANDOM % 12)) in
    0 | 1 | 2 | 3 | 4) toggle_service "${volumes[RANDOM % ${#volumes[@]}]}" ;;
    5 | 6) kill_child "$node" proxy ;;
    7) kill_child "$node" plugin ;;
    8 | 9)
      restart_dockerd "$node" -KILL
      within 60 "the swarm answers" docker node ls
      ;;
    10)
      say "rebooting $worker"
      lab down "$worker"
      lab up "$worker" "${address[$worker]}"
      ;;
    11) replace_node "$worker" ;;
  esac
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
within 20 "nothing of the shim's is left" equals "" own_objects
expect_no_calls wrapped .two_nodes "a volume was with two live nodes"
say "$(cat "$common"/wrapped/volumes/*/records | wc -l) records, none lost"
