# shellcheck shell=bash disable=SC2154  # It shares its variables with each engine's soak.
# The soak of either engine. Writers come and go on three managers or servers and one more node, in
# two zones. Meanwhile two nodes at a time have a fault, and the operator drains, prunes, resizes,
# takes snapshots and backups, and rolls out a shim. Nobody mends anything.
#
# At the end no record is lost or on a root disk, no volume had two writers, no proxy has crashed,
# every writer runs, and then every volume is free.
#
# The first node is where the operator works. It runs no writer and keeps its power, so that its
# proxy shows how memory grows. SEED chooses the order of the events, SOAK_EVENTS their kinds, and
# SOAK_SECONDS how long they go on.
# shellcheck source=tests/engines/fence.sh
source "$engines/fence.sh"
# shellcheck source=tests/engines/backup.sh
source "$engines/backup.sh"

seed=${SEED:-1}
length=${SOAK_SECONDS:-300}
[[ $seed$length =~ ^[0-9]+$ ]] || fail "SEED and SOAK_SECONDS must be whole numbers"
volumes=(v1 v2 v3)
# shellcheck disable=SC2034  # Each engine's soak uses it.
failover_settings=(CSI_SHIM_FAILOVER_AFTER=5s "CSI_SHIM_FENCE_URL=$fence_url")
# `ends` has the time at which a node gets its power or its network back.
declare -A wanted=() ends=()
exec 3>&1

# Ends the outages that are due, also those that the fence service has caused.
restore_nodes() {
  local node
  for node in "${nodes[@]}"; do
    if is_off "$node"; then : "${ends[$node]:=$((SECONDS + 10))}"; fi
    ((SECONDS >= ${ends[$node]:-SECONDS + 1})) || continue
    say "$node comes back" >&3
    unset "ends[$node]"
    if is_off "$node"; then (boot "$node") || true; else lab link "$node" up || true; fi
  done
}

# eventually SECONDS "WHAT" COMMAND...: as `within`, while nodes come back.
eventually() { within "$1" "$2" attempt "${@:3}"; }
attempt() {
  restore_nodes
  ("$@") >"$common/last-output" 2>&1
}

are_all_back() { ((${#ends[@]} == 0)) && are_all_ready; }

all_wanted_run() {
  local volume
  for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} || $(place_of "$volume") ]] || return; done
}

await_calm() {
  eventually 300 "every node is back" are_all_back
  eventually 720 "every writer runs" all_wanted_run
}

# cut_power NODE SECONDS
cut_power() {
  say "cutting the power of $1, for $2 s"
  lab down "$1"
  ends[$1]=$((SECONDS + $2))
}

# inflict FAULT NODE
inflict() {
  case $1 in
    proxy | plugin) kill_any "$2" "$1" || true ;;
    engine) (kill_engine "$2") || true ;;
    reboot) cut_power "$2" 0 ;;
    outage) cut_power "$2" 30 ;;
    partition)
      say "cutting $2 off, for 25 s"
      lab link "$2" down || true
      ends[$2]=$((SECONDS + 25))
      ;;
    freeze) freeze_engine "${nodes[0]}" ;;
  esac
}

toggle() {
  if [[ ${wanted[$1]:-} ]]; then
    eventually 300 "the writer of $1 is removed" remove_writer "$1"
    wanted[$1]=
  else
    eventually 300 "a writer of $1 is added" add_writer "$1"
    wanted[$1]=yes
  fi
}

has_left() { [[ $(place_of "$1") =~ . && $(place_of "$1") != "$2" ]]; }

# A node stays off until its writer runs on the zone's other node.
fail_over() {
  local node
  [[ ${wanted[$1]:-} ]] || toggle "$1"
  eventually 720 "the writer of $1 runs" prints . place_of "$1"
  node=$(place_of "$1") && [[ $node ]] || return 0
  cut_power "$node" 1000
  eventually 420 "the writer of $1 has left $node" has_left "$1" "$node"
  ends[$node]=0
}

# A proxy that the soak has killed has the status 9.
expect_no_crash() {
  local crashes
  # shellcheck disable=SC2016  # They are awk's.
  crashes=$(crash_logs | xargs -r awk '$3 == "proxy" && $4 != 9 { print FILENAME, $0 }')
  [[ -z $crashes ]] || fail "a proxy has crashed: $crashes"
}

# processes PATTERN: those on the first node.
processes() { pgrep --ns "$(pgrep -P "$(<"$LAB/nodes/${nodes[0]}/pid")")" --nslist net --full "$1" || true; }

note_memory() {
  local pid
  for pid in $(processes '^(/.csi-shim)?/csi-shim serve'); do
    awk -v now="$SECONDS" -v pid="$pid" '/^RssAnon/ { print pid, now, $2 }' "/proc/$pid/status" || true
  done >>"$common/memory"
}

# Of the processes that have lasted an hour, none has grown by a tenth in its last third.
expect_level_memory() {
  awk '!first[$1] { first[$1] = $2 } { last[$1] = $2; size[$1, $2] = $3 }
    END {
      for (key in size) {
        split(key, part, SUBSEP); pid = part[1]
        third = part[2] < first[pid] + (last[pid] - first[pid]) * 2 / 3 ? "early" : "late"
        if (size[key] > most[pid, third]) most[pid, third] = size[key]
      }
      for (pid in first) {
        if (last[pid] - first[pid] < 3600) continue
        printf "a process of %d s had at most %d KiB, and %d KiB in its last third\n",
          last[pid] - first[pid], most[pid, "early"], most[pid, "late"]
        judged++; grown += most[pid, "late"] > 1.1 * most[pid, "early"]
      }
      exit grown || (!judged && long)
    }' long=$((length >= 5400)) "$common/memory" || fail "memory has not been seen to level off"
}

# expect_whole FILE WHAT: its records are numbered without a gap, which two writers would not leave.
expect_whole() { awk '$1 != NR { exit 1 } END { exit NR == 0 }' "$1" || fail "$2 has lost a record, or had two writers"; }

# act EVENT VOLUME NODE
act() {
  case $1 in
    toggle) toggle "$2" ;;
    failover) fail_over "${volumes[RANDOM % 2]}" ;;
    drain)
      eventually 300 "$3 is drained" drain "$3"
      eventually 300 "and takes tasks again" undrain "$3"
      ;;
    prune) eventually 300 "$3 is pruned" prune "$3" ;;
    resize) eventually 600 "$2 has grown" grow "$2" $((++size)) ;;
    snapshot) eventually 600 "$2 has a snapshot" operate snapshot create "$2" --keep 2 --timeout 20s ;;
    backup) eventually 900 "$2 has a backup" back_up "$2" --timeout 90s ;;
    replace)
      # It comes back empty and under a new CSI ID, as a machine of an autoscaling group does.
      await_calm
      expect_no_crash
      replace_node "${nodes[3]}" $((++replaced))
      ;;
    rollout)
      await_calm
      roll_out_newer_shim
      ;;
  esac
}

soak() {
  local volume node round=() struck=() faults=() steps=0 size=1 replaced=0 kinds
  read -ra kinds <<<"${SOAK_EVENTS:-toggle toggle toggle failover drain prune resize snapshot backup replace rollout}"
  for volume in "${volumes[@]}"; do toggle "$volume"; done
  await_calm
  await_s3
  eventually 120 "v1 is backed up every few minutes" back_up v1 --every 3m
  say "seed $seed, for $length s"
  RANDOM=$seed
  local end=$((SECONDS + length))
  # The events come in shuffled rounds, and the last is finished, so that a short soak has them all.
  while ((SECONDS < end || ${#round[@]})); do
    if ((${#round[@]} == 0)); then
      await_calm
      shuffle round "${kinds[@]}"
      kinds=("${kinds[@]/rollout/toggle}") # A rollout restarts the proxy whose memory is watched.
    fi
    shuffle struck "${nodes[@]:1}"
    shuffle faults proxy{,,} plugin engine reboot outage partition freeze
    inflict "${faults[0]}" "${struck[0]}"
    inflict "${faults[1]}" "${struck[1]}"
    act "${round[0]}" "${volumes[RANDOM % 3]}" "${nodes[RANDOM % 3 + 1]}"
    eventually 300 "every node is back" are_all_back
    note_memory
    expect_no_crash
    round=("${round[@]:1}")
    steps=$((steps + 1))
  done

  say "the faults have stopped, after $steps events with two each, and $(fences answered) fences"
  await_calm
  for volume in $(operate schedule list --json | jq -r '.orders[].name'); do
    eventually 300 "the schedule has ended" operate schedule rm "$volume"
  done
  for volume in "${volumes[@]}"; do [[ -z ${wanted[$volume]:-} ]] || toggle "$volume"; done
  for volume in "${volumes[@]}"; do
    eventually 720 "$volume is free" is_free "$volume"
    expect_whole "$(folder_of "$volume")/records" "$volume"
    expect_acknowledged "$volume"
  done
  restic dump latest /volume/records >"$common/restored"
  expect_whole "$common/restored" "the last backup"
  expect_no_crash
  expect_level_memory
  say "$(for volume in "${volumes[@]}"; do cat "$(folder_of "$volume")/records"; done | wc -l) records, none lost"
  within 30 "no command has left a relay" equals "" processes '^[^ ]*/csi-shim relay'
}
