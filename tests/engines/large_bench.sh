#!/usr/bin/env bash
# Rows of the benchmark's table: 100 services with three volumes each on three nodes, through a drain
# and a power cut. Beside them are a bare plugin, no volumes at all, a tenth of the size, and the drain
# with a plugin that takes its time.
# ENGINES is swarm, nomad or both.
# shellcheck disable=SC2034,SC2154  # It shares its variables with each engine's file.
if [[ ${ENGINES:-} != swarm && ${ENGINES:-} != nomad ]]; then
  ENGINES=swarm bash "$0" && ENGINES=nomad bash "$0"
  exit
fi
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/$ENGINES.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

# Each engine has: set_up wrapped|bare|none, add_volume NAME, add_service NAME [VOLUME...], drain NODE,
# undrain NODE, reboot NODE and status. A task notes its node in $common/starts/NAME. `folder` is the
# plugin's.
if [[ $ENGINES == swarm ]]; then
  title=Swarm drained=b rebooted=c heartbeat=5s folder=$common/sample
  set_up() {
    open_lab
    start_nodes a b c
    # Without a stage, the bare plugin needs no repair.
    each "a b c" install_plugin sample "${1/none/bare}" SAMPLE_NO_STAGE=1
    form_swarm worker b c
    within 60 "the nodes report the plugin" equals 3 count_plugins
  }
  count_plugins() { docker node inspect a b c | grep -c PluginName; }
  add_volume() { docker volume create --driver sample:latest --type mount "$1" >/dev/null; }
  add_service() {
    local volume mounts=()
    for volume in "${@:2}"; do mounts+=(--mount "type=cluster,src=$volume,dst=/$volume"); done
    docker service create --detach --no-resolve-image --name "$1" --stop-grace-period 1s --restart-delay 1s \
      --hostname '{{.Node.Hostname}}' --mount type=bind,src=/common/starts,dst=/starts "${mounts[@]}" \
      "$shell" "trap exit TERM; echo \$HOSTNAME >>/starts/$1; /busybox sleep 86400 & wait" >/dev/null
  }
  drain() { docker node update --availability drain "$1" >/dev/null; }
  undrain() { docker node update --availability active "$1" >/dev/null; }
  reboot() { lab down "$1" && lab up "$1"; }
  status() { on a csi-shim status; }
else
  title=Nomad drained=n2 rebooted=n3 heartbeat=10s grace=10s folder=$storage
  set_up() {
    token=
    start_cluster 3
    give_controllers "observe repair"
    install_plugin split "$([[ $1 == wrapped ]] && echo with || echo without)"
  }
  add_volume() { create_volume "$1"; }
  add_service() {
    put jobs "$(jq -n --arg id "$1" --arg node "n$((${1#s} % 3 + 1))" --args '{Job: {ID: $id, Datacenters: ["dc1"],
      Affinities: [{LTarget: "${node.unique.name}", Operand: "=", RTarget: $node, Weight: 100}],
      TaskGroups: [{Name: "main", Migrate: {MinHealthyTime: 1e8}, Update: {MaxParallel: 0},
        RestartPolicy: {Delay: 1e9}, ReschedulePolicy: {Delay: 5e9, DelayFunction: "constant", Unlimited: true, Attempts: 0},
        Volumes: ($ARGS.positional | map({key: ., value: {Type: "csi", Source: ., AccessMode: "single-node-writer",
          AttachmentMode: "file-system"}}) | from_entries),
        Tasks: [{Name: "main", Driver: "docker", Resources: {CPU: 20, MemoryMB: 16},
          VolumeMounts: ($ARGS.positional | map({Volume: ., Destination: "/\(.)"})),
          Config: {image: "busybox:1", network_mode: "none", volumes: ["/common/starts:/starts"], args: ["sh", "-c",
            "trap exit TERM; echo ${node.unique.name} >>/starts/\($id); /busybox sleep 86400 & wait"]}}]}]}}' "${@:2}")"
  }
  drain() { put "node/$(node_id "$1")/drain" '{"DrainSpec": {"Deadline": 600000000000, "IgnoreSystemJobs": true}}'; }
  undrain() { put "node/$(node_id "$1")/drain" '{"DrainSpec": null, "MarkEligible": true}'; }
  reboot() { lab down "$1" && lab up "$1" && start_agent "$1"; }
  status() { as_operator n1 csi-shim status; }
fi

# The files of the services that last started on that node.
started_on() { awk -v node="$1" '{ last[FILENAME] = $0 } END { for (f in last) if (last[f] == node) print f }' "$common"/starts/*; }
all_started() { (($(find "$common/starts" -type f -size +0 | wc -l) == services)); }

# disturb drain|reboot NODE: times how long that node's tasks take to run again.
disturb() {
  local file count=0
  for file in $(started_on "$2"); do : >"$file" && count=$((count + 1)); done
  ((count > 0)) || fail "no task runs on $2"
  took[$kind $1 tasks]=$count
  start=$(now_ms)
  "$1" "$2"
  longest=900 timed "$1" "$kind: $count tasks run again after the $1" all_started
}

for kind in ${KINDS:-tenth wrapped bare none slow-wrapped slow-bare}; do
  services=$([[ $kind == tenth ]] && echo 10 || echo 100)
  plugin=${kind#slow-}
  set_up "${plugin/tenth/wrapped}"
  mkdir "$common/starts"
  for ((n = 0; n < services; n++)); do
    own=("x$n" "y$n" "z$n")
    [[ $kind != none ]] || own=()
    for name in "${own[@]}"; do add_volume "$name"; done
    add_service "s$n" "${own[@]}"
  done
  within 900 "$kind: all run" all_started
  if [[ $kind == wrapped ]]; then
    start=$(now_ms)
    timed status "status has answered" status
  fi
  if [[ $kind == slow-* ]]; then
    printf '%s delay=1s\n' ControllerPublishVolume ControllerUnpublishVolume >"$folder/faults"
  fi
  disturb drain "$drained"
  [[ $kind != slow-* ]] || continue
  undrain "$drained"
  disturb reboot "$rebooted"
done

# figure KIND drain|reboot
figure() { echo "$(seconds "${took[$1 $2]}") for ${took[$1 $2 tasks]} tasks"; }
both() { echo $((took["$1 drain"] + took["$1 reboot"])); }
title+=${nomad_version:+ $nomad_version}
row "$title: a drain, with 100 services and 300 volumes" "$(figure wrapped drain); bare $(figure bare drain)" \
  "no longer than bare" "${took[wrapped drain]}" "${took[bare drain]}"
row "$title: the same, where a detach and an attach take 1 s each" \
  "$(figure slow-wrapped drain); bare $(figure slow-bare drain)" \
  "no longer than bare" "${took[slow-wrapped drain]}" "${took[slow-bare drain]}"
times=$(ratio "${took[wrapped reboot]}" "${took[none reboot]}")
row "$title: a node's power cut and restart, with those" \
  "$(figure wrapped reboot); without volumes $(figure none reboot): $times times; bare $(figure bare reboot)" \
  "at most 1.5 times" "$times" 1.5
times=$(ratio "$(both wrapped)" "$(both tenth)")
row "$title: both, against 10 services and 30 volumes" \
  "$times times as long as $(seconds "${took[tenth drain]}") and $(seconds "${took[tenth reboot]}")" "at most 10 times" "$times" 10
row "$title: \`status\` with 300 volumes" "$(seconds "${took[wrapped status]}")" "at most 3 s" "${took[wrapped status]}" 3000
