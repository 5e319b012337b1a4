#!/usr/bin/env bash
# Jobs come and go on real Nomad with two zones, while processes are killed, nodes lose their power or
# network, and the operator drains, prunes, resizes, takes snapshots and updates the plugin's job.
# At the end no record is lost or on a root disk, no volume had two writers, every job runs, and then
# every volume is free.
#
# SEED chooses the events, and SOAK_SECONDS how long they go on.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"

seed=${SEED:-1}
length=${SOAK_SECONDS:-300}
[[ $seed$length =~ ^[0-9]+$ ]] || fail "SEED and SOAK_SECONDS must be whole numbers"
volumes=(v1 v2 v3)
declare -A wanted zone=([v1]=east [v2]=east [v3]=west)

toggle_job() {
  if [[ ${wanted[$1]:-} ]]; then
    say "stopping the job on $1"
    stop "$1"
    wanted[$1]=
  else
    say "starting a job on $1"
    write "$1" "$1" reschedule=true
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

cut_power() {
  say "cutting the power of $1"
  lab down "$1"
  lab up "$1"
  start_agent "$1"
  within 90 "its agent is back" as_operator "$1" nomad node status -self
}

partition() {
  lab link "$1" down
  within 90 "$1 is cut off, and counts as down" node_is "$1" down
  lab link "$1" up
}

drain() {
  force_drain "$1"
  within 120 "$1 is drained by force" holds "node/$(node_id "$1")" '.DrainStrategy == null'
  make_eligible "$1"
}

# The lab's nodes cannot pull their image again, so it stays.
prune() {
  within 120 "no node is down, as the manual asks" holds nodes 'all(.Status == "ready")'
  say "collecting Nomad's garbage, and pruning $1"
  put system/gc
  on "$1" docker system prune --force --volumes >/dev/null
}

# grow VOLUME GIB
grow() {
  (create_volume "$1" "$(jq -n --arg zone "${zone[$1]}" --argjson size $(($2 << 30)) \
    '{RequestedCapacityMin: $size, MountOptions: {}, RequestedTopologies: {Required: [{Segments: {$zone}}]}}')") 2>"$common/last-output"
}

# A node that is cut off still writes, so Nomad's detach from it has to be held.
update_plugin() {
  say "running edition $((++edition)) of the plugin's job"
  # shellcheck disable=SC2016  # Nomad fills the zone in.
  run_job sample-split -var certificates=/common/tls/shim -var "prefix=[$(printf '"%s", ' /busybox env \
    "EDITION=$edition" 'SAMPLE_ZONE=$${meta.zone}' /csi-shim serve --down-node-detach=hold --)]"
}

is_wanted_running() {
  local volume
  for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || runs "$volume" || return; done
}

# If Nomad has collected an allocation that may have been lost, the shim gives it ten minutes to stop.
is_running_or_waits_for_unmount() {
  local volume
  for volume in "${volumes[@]}"; do
    [[ -z ${wanted[$volume]:-} ]] || runs "$volume" ||
      waits n1 ".volume == \"$volume\" and (.remedy | test(\"after ten minutes\"))" || return
  done
}

start_cluster 3
give_controllers "observe repair"
edition=0
update_plugin
within 90 "the plugin runs" plugin_is_up 3
for volume in "${volumes[@]}"; do
  grow "$volume" 1
  touch "$storage/volumes/$(csi_id "$volume")/mark"
  toggle_job "$volume"
done
within 60 "the jobs run" is_wanted_running
faults '* delay=200ms' 'ControllerPublishVolume delay=1s'

say "seed $seed, for $length s"
RANDOM=$seed
replaced=0 size=1 events=0
kinds=(toggle{,,,,,} proxy{,,} plugin agent power replace partition drain prune resize snapshot upgrade)
round=()
roles=(controller node)
end=$((SECONDS + length))
while ((SECONDS < end || ${#round[@]})); do
  node=n$((RANDOM % 3 + 1)) client=n$((RANDOM % 2 + 2)) role=${roles[RANDOM % 2]}
  volume=${volumes[RANDOM % 3]}
  # The kinds come in shuffled rounds, and the last is finished, so that a short soak has them all.
  if ((${#round[@]} == 0)); then
    within 240 "every job runs, or waits for an unmount that is due" is_running_or_waits_for_unmount
    shuffle round "${kinds[@]}"
  fi
  case ${round[0]} in
    toggle) toggle_job "$volume" ;;
    proxy | plugin) kill_child "$node" "$role" "${round[0]}" ;;
    agent) restart_agent "$node" ;;
    power) cut_power "$node" ;;
    replace) replace_node "$client" ;;
    partition) partition "$client" ;;
    drain) drain "$client" ;;
    prune) prune "$node" ;;
    resize) within 90 "$volume has grown" grow "$volume" $((++size)) ;;
    snapshot) within 180 "$volume has a snapshot" nomad volume snapshot create "$volume" "of-$events" ;;
    upgrade) update_plugin ;;
  esac
  round=("${round[@]:1}")
  events=$((events + 1))
  sleep "$((RANDOM % 3)).5"
done

say "The faults have stopped"
within 720 "every job that should run does" is_wanted_running
for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || toggle_job "$volume"; done
within 720 "every volume is free" is_free "${volumes[@]}"
for volume in "${volumes[@]}"; do
  has_all_records "$volume" "$volume" || fail "$volume lost a record, or had two writers"
done
[[ ! -e $common/journal/unmarked ]] || fail "a task started without its data"
equals 0 calls .two_nodes || fail "a volume was with two live nodes"
say "$(cat "$storage"/volumes/*/records | wc -l) records, none lost, in $events events"
