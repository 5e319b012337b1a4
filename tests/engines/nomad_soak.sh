#!/usr/bin/env bash
# The soak of soak.sh on real Nomad.
# shellcheck source=tests/engines/nomad.sh
source "$(dirname "$0")/nomad.sh"
# shellcheck source=tests/engines/soak.sh
source "$engines/soak.sh"

declare -A zone=([v1]=east [v2]=east [v3]=west)

add_writer() { write "$1" "$1" reschedule=true 'nodes=n[234]'; }
remove_writer() { stop "$1"; }

place_of() {
  api GET "job/$1/allocations" | jq -r '.[] | select(.DesiredStatus == "run" and .ClientStatus == "running").NodeName'
}

folder_of() { echo "$storage/volumes/$(csi_id "$1")"; }
expect_acknowledged() { has_all_records "$1" "$1" || fail "$1 lost a record, or had two writers"; }

are_all_ready() {
  holds nodes 'map(select(.Status == "ready")) | length == 4' && holds operator/autopilot/health .Healthy
}
crash_logs() { compgen -G "$LAB/nodes/*/srv/nomad/client/csi/*/*/.csi-shim/crashes" || true; }
operate() { as_operator n1 csi-shim "$@"; }
back_up() { operate backup create "$@" --to $s3 --keep 2 --image "$restic_image" --secret csi-shim-data/secrets/s3; }

kill_any() {
  local roles=(controller node)
  kill_child "$1" "${roles[RANDOM % 2]}" "$2"
}

boot() {
  lab up "$1"
  start_agent "$1"
}

kill_engine() {
  say "killing the agent on $1"
  kill_agent "$1"
  start_agent "$1"
}

# For longer than the other servers wait for a leader.
# shellcheck disable=SC2016  # The inner shell expands these.
freeze_engine() {
  say "freezing the agent on $1, for 4 s"
  on "$1" sh -c 'pid=$(cat /run/nomad.pid); kill -STOP $pid; (sleep 4; kill -CONT $pid) >/dev/null 2>&1 3>&- 9>&- &'
}

drain() { force_drain "$1"; }
undrain() { holds "node/$(node_id "$1")" '.DrainStrategy == null' && make_eligible "$1"; }

# The manual asks that no node is down. The lab's nodes cannot pull their images again, so they stay.
prune() { are_all_back && put system/gc && on "$1" docker system prune --force --volumes; }

# grow VOLUME GIB
grow() {
  create_volume "$1" "$(jq -n --arg zone "${zone[$1]}" --argjson size $(($2 << 30)) \
    '{RequestedCapacityMin: $size, MountOptions: {}, RequestedTopologies: {Required: [{Segments: {$zone}}]}}')"
}

replace_node() {
  say "cutting the power of $1, and purging it"
  lab down "$1"
  purge "$1"
  rm -rf "$LAB/nodes/$1"/{srv,lib}
  lab up "$1" "${1#n}"
  import_image "$1" busybox:1 busybox
  import_restic "$1"
  start_agent "$1" "disk-$1-$2"
}

# n1 misses heartbeats when other servers die, and Nomad would then replace the proxies whose memory
# is watched. So it gets groups of its own, which outlast that.
# shellcheck disable=SC2016  # Nomad and jq fill these in.
roll_out_newer_shim() {
  local job
  say "running edition $((++edition)) of the plugin's job"
  job=$(submit_job sample-split -output -var certificates=/common/tls/shim -var "prefix=[$(printf '"%s", ' /busybox \
    env "EDITION=$edition" 'SAMPLE_ZONE=$${meta.zone}' "${failover_settings[@]}" /csi-shim serve --)]")
  put jobs "$(jq 'def on_n1($Operand): .Constraints = [{LTarget: "${node.unique.name}", $Operand, RTarget: "n1"}];
    .Job.TaskGroups |= map(on_n1("!="), (on_n1("=") | .Name += "-n1" | .Disconnect = {LostAfter: 3600e9}))' <<<"$job")"
}

servers=3
start_cluster 4
start_s3
start_fence "${nodes[@]}"
items=()
for key in "${!backup_secrets[@]}"; do items+=("$key=${backup_secrets[$key]}"); done
quietly nomad var put csi-shim-data/secrets/s3 "${items[@]}"
for node in "${nodes[@]}"; do import_restic "$node"; done
give_controllers "observe repair backup"
edition=0
roll_out_newer_shim
within 90 "the plugin runs" plugin_is_up 4
for volume in "${volumes[@]}"; do
  grow "$volume" 1
  touch "$(folder_of "$volume")/mark"
done
faults '* delay=200ms' 'ControllerPublishVolume delay=1s'

soak

[[ ! -e $common/journal/unmarked ]] || fail "a task started without its data"
equals 0 calls .two_nodes || fail "a volume was with two live nodes"
say passed
