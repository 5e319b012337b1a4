#!/usr/bin/env bash
# Jobs come and go on real Nomad while the proxy, the plugin, the agents and whole nodes are killed.
# At the end no record is lost, no volume had two writers, and every volume is free.
#
# SEED chooses the events, and SOAK_SECONDS how long they go on.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

seed=${SEED:-1}
length=${SOAK_SECONDS:-300}
[[ $seed$length =~ ^[0-9]+$ ]] || fail "SEED and SOAK_SECONDS must be whole numbers"
volumes=(v1 v2 v3)

toggle_job() {
  if [[ ${wanted[$1]:-} ]]; then
    say "stopping the job on $1"
    stop "$1"
    wanted[$1]=
  else
    say "starting a job on $1"
    write "$1" "$1" reschedule=true "nodes=n[23]"
    wanted[$1]=yes
  fi
}

# The machine comes back empty and under a new CSI ID, as one of an autoscaling group does.
replace_node() {
  say "cutting the power of $1, and purging it"
  lab down "$1"
  purge "$1"
  rm -rf "$LAB/nodes/$1"/{srv,lib}
  lab up "$1" "${1#n}"
  import_image "$1" busybox:1 busybox
  start_agent "$1" "disk-$1-$((++replaced))"
  within 90 "a new $1 is ready" node_is "$1" ready
}

is_wanted_running() {
  local volume
  for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || runs "$volume" || return; done
}

start_cluster 3
give_controllers "observe repair"
install_plugin split with
declare -A wanted
for volume in "${volumes[@]}"; do
  create_volume "$volume"
  toggle_job "$volume"
done
within 60 "the jobs run" is_wanted_running
faults '* delay=200ms'

say "seed $seed, for $length s"
RANDOM=$seed
replaced=0
roles=(controller node)
end=$((SECONDS + length))
while ((SECONDS < end)); do
  node=n$((RANDOM % 3 + 1)) client=n$((RANDOM % 2 + 2)) role=${roles[RANDOM % 2]}
  case $((RANDOM % 10)) in
    0 | 1 | 2 | 3) toggle_job "${volumes[RANDOM % ${#volumes[@]}]}" ;;
    4 | 5 | 6) kill_child "$node" "$role" proxy ;;
    7) kill_child "$node" "$role" plugin ;;
    8) restart_agent "$node" ;;
    9) replace_node "$client" ;;
  esac
  sleep "$((RANDOM % 3)).5"
done

say "The faults have stopped"
# Nomad does not place a system job's allocation again once it has failed.
put job/sample/evaluate
within 180 "every job that should run does" is_wanted_running
for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || toggle_job "$volume"; done
within 180 "every volume is free" is_free "${volumes[@]}"
for volume in "${volumes[@]}"; do
  has_all_records "$volume" "$volume" || fail "$volume lost a record, or had two writers"
done
equals 0 calls .two_nodes || fail "a volume was with two live nodes"
say "$(cat "$storage"/volumes/*/records | wc -l) records, none lost"
