# shellcheck shell=bash disable=SC2154  # It shares its variables with each engine's file.
# What the tests of failover do on either engine. Use it through failover_swarm.sh or failover_nomad.sh.
# A volume is named PLUGIN-SOMETHING, and has one task of the same name. Commands are typed on $desk.
# shellcheck source=tests/engines/commands.sh
source "$engines/commands.sh"
# shellcheck source=tests/engines/fence.sh
source "$engines/fence.sh"

# Each plugin's port for metrics.
declare -A ports=()

# add_plugin NAME SETTING...
add_plugin() {
  ports[$1]=$((9810 + ${#ports[@]}))
  run_plugin "$1" "CSI_SHIM_METRICS=127.0.0.1:${ports[$1]}" "${@:2}"
}

# all COMMAND ARGUMENT VOLUME...: COMMAND ARGUMENT VOLUME succeeds for each of them.
all() {
  local volume
  for volume in "${@:3}"; do "$1" "$2" "$volume" || return; done
}

is_on() { equals "$1" place_of "$2"; }
has_left() {
  local place
  place=$(place_of "$2") && [[ -n $place && $place != "$1" ]]
}
has_not_left() { ! has_left "$@"; }
has_had() { equals "$1" turns "$2"; }

# settle_on NODE VOLUME...: once their tasks write there, they are free to move.
settle_on() {
  within 90 "${*:2} run on $1" all is_on "$@"
  all unbind_from "$@"
}

# bring_back NODE
bring_back() {
  revive "$1"
  within 60 "$1 is ready" node_is "$1" ready
  within 90 "and has no old task or mount" has_let_go "$1"
}

live_nodes() {
  local node
  for node in "${nodes[@]}"; do is_off "$node" || echo "$node"; done
}

# everywhere COMMAND...: its output on all nodes that have power.
everywhere() {
  local node
  for node in $(live_nodes); do on "$node" "$@" 2>&1 || true; done
}

metrics() { everywhere busybox wget -qO- "http://127.0.0.1:${ports[$1]}/metrics"; }

# counted PLUGIN PROOF
counted() { metrics "$1" | awk "/^csi_shim_failovers_total.*proof=\"$2\"/ { n += \$NF } END { print n + 0 }"; }

# recorded PROOF: the records of such failovers, one on each line.
recorded() {
  local node
  for node in $(live_nodes); do failovers "$node" "$1"; done | jq -c '.[]'
}

# is_recorded PLUGIN PROOF NODE N: the trace and the metric both have N such failovers from that node.
is_recorded() {
  equals "$4" counted "$1" "$2" && recorded "$2" |
    jq -es "map(select(.volume_id != \"\" and .duration_ms > 0 and (.reason | test(\"node $3\")))) | length == $4"
}

# remedy_for VOLUME: the command that ends its task's wait for a node that is down.
remedy_for() {
  on "$desk" csi-shim status --json | jq -er --arg volume "$1" 'first(.waits[]? |
    select(.volume == $volume and .cause == "node-down").remedy | capture("(?<it>csi-shim release --node-gone [^ ]+)$").it)'
}

is_calm() { says "$desk" . status && ! grep -E 'stuck|has waited' "$common/last-output"; }

expect_no_token() {
  local plugin found
  found=$({
    for plugin in "${!ports[@]}"; do metrics "$plugin"; done
    on "$desk" sh -c 'csi-shim status --json; csi-shim doctor --json' 2>&1 || true
    find "$LAB"/nodes/* -type f \( -name '*.log' -o -path '*/alloc/logs/*' -o -path '*/.csi-shim/*' -not -path '*/rootfs/*' \) \
      -exec grep -lF "$fence_token" {} + | sed "s/\$/ has $fence_token/"
  } | grep -F "$fence_token") || true
  [[ -z $found ]] || fail "the token shows: $found"
  say "the token is in no output and no log"
}

# tell_of_three_proofs NODE: it has the volumes of three plugins, and is lost twice. A detach is the
# proof for "disks", the fence service for "share", and "plain" has none.
tell_of_three_proofs() {
  local node=$1 disks=(disks-1 disks-2) shares=(share-1 share-2) soon=CSI_SHIM_FAILOVER_AFTER=3s command
  local volumes=("${disks[@]}" "${shares[@]}" plain-1)
  add_plugin disks $soon CSI_SHIM_DETACH_FENCES=true
  # Like NFS, it has no attach step and keeps nobody out.
  add_plugin share $soon "CSI_SHIM_FENCE_URL=$fence_url" SAMPLE_NO_ATTACH=1 SAMPLE_LAX=1
  # With an attach step, its task would also wait out a Nomad client's pause between claims, of up to a minute.
  add_plugin plain $soon SAMPLE_NO_ATTACH=1
  run_fence
  await_plugins
  all start_on "$node" "${volumes[@]}"
  settle_on "$node" "${volumes[@]}"
  within 10 "doctor says which volumes fail over by themselves" says "$desk" "fail over by themselves" doctor
  within 10 "each has a writer" all has_had 1 "${volumes[@]}"

  say "$node falls silent but still writes, and neither a detach nor the fence works"
  echo 'ControllerUnpublishVolume fail=OUT_OF_RANGE' >"$common/disks/faults"
  touch "$fence/unreachable"
  silence "$node"
  within 40 "it is down" node_is "$node" down
  within 40 "the fence is asked" grep -q "^$node " "$fence/unanswered"
  within 20 "explain has the fence's failure" says "$desk" "500.*fence_ipmilan has not powered $node off" explain share-1
  within 20 "and the detach's" says "$desk" OUT_OF_RANGE explain disks-1
  within 20 "without a proof, status gives a command" remedy_for plain-1
  all has_had 1 "${volumes[@]}" || fail "a volume has got a second writer"
  all has_not_left "$node" "${volumes[@]}" || fail "a task has moved without a proof"
  expect_no_token

  rm "$fence/unreachable"
  within 60 "the fence is asked again, and cuts the power" is_off "$node"
  rm "$common/disks/faults"
  within 60 "the shared volumes move" all has_left "$node" "${shares[@]}"
  within 60 "once the detach works, the disks move" all has_left "$node" "${disks[@]}"
  has_not_left "$node" plain-1 || fail "a task has moved without a proof"
  command=$(remedy_for plain-1)
  say "running: $command"
  quietly operate "$desk" timeout 90 sh -c "$command"
  has_left "$node" plain-1 || fail "the command has ended before the task runs"
  within 10 "each volume has had one writer after the other" all has_had 2 "${volumes[@]}"
  equals 1 fences answered || fail "the BMC was used $(fences answered) times for one outage"
  within 10 "the operator's word is on record" is_recorded plain operator "$node" 1
  within 10 "doctor names the failovers" prints "was taken from node $node" everywhere csi-shim doctor --local

  say "$node returns"
  bring_back "$node"
  await_plugins
  volumes=("${disks[@]}" "${shares[@]}")
  all bind_to "$node" "${volumes[@]}"
  settle_on "$node" "${volumes[@]}"
  within 10 "it writes to its volumes again" all has_had 3 "${volumes[@]}"
  within 20 "nothing is stuck, and nothing waits" is_calm

  say "$node loses its power"
  lab down "$node"
  within 60 "its tasks move by themselves" all has_left "$node" "${volumes[@]}"
  within 10 "and write on" all has_had 4 "${volumes[@]}"
  equals 2 fences answered || fail "the BMC was used $(fences answered) times for two outages"
  within 10 "the detaches are on record" is_recorded disks detach "$node" 4
  within 10 "and so are the fences" is_recorded share fence-url "$node" 4
  expect_no_token
}
