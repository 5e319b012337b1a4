#!/usr/bin/env bash
# PostgreSQL on the sample plugin's ext4 disks fails over back and forth between two guests. No
# acknowledged row may be lost, each node comes back with nothing typed, and the disk ends clean.
#
#   ENGINES   swarm, nomad or both (both)
#   PROOFS    detach, fence-url or both (both)
#   ROUNDS    the number of failovers for each engine and proof (13)
#   OUTAGES   which of these take turns (all):
#               cut        the node loses its power
#               partition  it cannot reach the manager, but reaches the storage and the clients
#               pause      its processor stands still
#               hang       dockerd or the Nomad agent stands still, and the database runs on
#
# With the arguments of `trial`, it runs on that plugin, on the engine that they choose, and with
# the proof fence-url unless PROOFS says otherwise.
# shellcheck disable=SC2154,SC2034,SC2317  # It shares variables and functions with the trial.
if (($# > 0)); then
  ENGINES=swarm PROOFS=${PROOFS:-fence-url}
  [[ " $* " != *" --nomad "* ]] || ENGINES=nomad
fi
read -ra engine_list <<<"${ENGINES:-swarm nomad}"
read -ra proofs <<<"${PROOFS:-detach fence-url}"
read -ra outages <<<"${OUTAGES:-cut partition pause hang}"
if ((${#engine_list[@]} * ${#proofs[@]} > 1)); then
  for engine in "${engine_list[@]}"; do
    for proof in "${proofs[@]}"; do ENGINES=$engine PROOFS=$proof bash "$0" "$@" || exit; done
  done
  exit
fi
engine=${engine_list[0]} proof=${proofs[0]}

# shellcheck source=tests/engines/sample_disks.sh
source "$(dirname "$0")/sample_disks.sh"
# shellcheck source=tests/engines/fence.sh
source "$engines/fence.sh"

# The database may run on either worker.
adapt_to_swarm() {
  guests="a b c" here=b there=c boss=a places=node.role==worker heartbeat=3s
  agent_pid=/run/docker.pid containers=name=^db
  start_engine() {
    open_lab
    start_storage
    start_nodes a b c
    each "a b c" wrap_plugin
    form_swarm worker b c
    make_volume_flags
    each "b c" on sync
  }
  admit() { quietly docker node update --availability "$([[ $2 == yes ]] && echo active || echo pause)" "$1"; }
  acting() { echo a; }
  settings+=(CSI_SHIM_FAILOVER_AFTER=5s "$setting")
}

# The controllers run on the guests, so an outage may also take the one that acts.
adapt_to_nomad() {
  boss=n1 places='n[23]' agent_pid=/run/nomad.pid containers=name=^postgres-
  mkdir -p "$LAB"
  sed "/csi_plugin {/i env {\nCSI_SHIM_FAILOVER_AFTER = \"5s\"\n${setting%%=*} = \"${setting#*=}\"\n}" \
    "$plugin_job" >"$LAB/trial.nomad.hcl"
  plugin_job=$LAB/trial.nomad.hcl
  boot() {
    lab up "$1"
    start_agent "$1"
  }
  admit() { quietly nomad node eligibility "$([[ $2 == yes ]] && echo -enable || echo -disable)" "$(node_id "$1")"; }
  acting() { echo "$here"; }
  # With a kill_signal, Nomad goes on calling an allocation "running" whose container a power cut has ended.
  is_running() {
    holds job/db/allocations "map(select(.DesiredStatus == \"run\" and .ClientStatus == \"running\").NodeName) == [\"$here\"]"
  }
}

adapt_trial() {
  "adapt_to_$engine"
  # The database starts on $here, without being bound to it.
  create_data() {
    admit "$there" no
    if [[ $engine == swarm ]]; then make_volume "$1" --required-bytes "${size}M"; else make_volume "$1" "$size"; fi
  }
}

# Each node has a client of its own. So whatever an old database acknowledges counts too.
write_to() {
  start_writer "$1" "$(address "$here")"
  start_writer "$1" "$(address "$there")" second 13
}
stop_writer() {
  lab down writer
  lab down second
}

# shellcheck disable=SC2016  # The inner shell expands these.
signal_agent() { on "$1" sh -c 'kill "-$1" "$(cat "$2")"' sh "$2" "$agent_pid"; }

# begin_outage OUTAGE NODE
begin_outage() {
  case $1 in
    cut) lab down "$2" ;;
    partition) lab part on "$boss" "$2" ;;
    pause) lab pause "$2" ;;
    hang) signal_agent "$2" STOP ;;
    *) fail "there is no outage $1" ;;
  esac
}

end_outage() {
  lab part off "$boss" "$2"
  if is_off "$2"; then
    boot "$2"
  elif [[ $1 == pause ]]; then
    lab resume "$2"
  elif [[ $1 == hang ]]; then
    signal_agent "$2" CONT
  fi
}

# The kernel lists an ext4 file system for as long as any namespace has it mounted.
has_let_go() {
  equals "" on "$1" sh -c "docker ps -q --filter $containers && ls /sys/fs/ext4 | sed '/^ubd/d; /^features/d' &&
    sed -nE '/ (nfs4?|cifs) /p' /proc/mounts"
}

# was_shut_down NODE SINCE: its old file system, so that no cached write could leave it.
was_shut_down() {
  on "$1" csi-shim trace --local --json | jq -es --arg since "$2" \
    'any(.time > $since and .code == "OK" and (.reason // "" | test("shutting down its old file system")))'
}

is_calm() {
  local node output
  for node in $(printf '%s\n' "$(acting)" "$here" "$there" | sort -u); do
    output=$(on "$node" csi-shim status 2>&1) || return
    echo "$output" >"$common/last-output"
    ! grep -qE 'stuck|has waited' <<<"$output" || return
  done
}

# is_recorded SINCE
is_recorded() { failovers "$(acting)" "$proof" | jq -e --arg since "$1" 'map(select(.time > $since)) | length == 1'; }

# fail_over ROUND OUTAGE
fail_over() {
  local old=$here start since took asked=0
  say "== $1: $2 of $old"
  [[ $proof != fence-url ]] || asked=$(fences answered)
  start=$(now_ms) since=$(date -u +%FT%T)
  begin_outage "$2" "$old"
  here=$there there=$old
  await_database data
  took=$(($(now_ms) - start))
  expect_rows "$(address "$here")" "$journal" "the $2"
  within 30 "the trace has its record" is_recorded "$since"
  if [[ $proof == fence-url ]]; then
    is_off "$old" || fail "the database has moved, and $old still has power"
    equals $((asked + 1)) fences answered || fail "the fence was asked $(($(fences answered) - asked)) times"
  fi

  end_outage "$2" "$old"
  within 180 "$old is ready" node_is "$old" ready
  within 180 "its old task and mount are gone" has_let_go "$old"
  if [[ $engine == swarm && $proof == detach && $2 == partition ]]; then
    within 10 "it has shut its old file system down first" was_shut_down "$old" "$since"
  fi
  [[ $engine == swarm ]] ||
    within 180 "its plugin is healthy" holds plugin/csi/trial '.NodesHealthy == 2 and .ControllersHealthy == 2'
  within 60 "nothing is stuck, and nothing waits" is_calm
  survives "the return of $old"
  say "FAILOVER $1: $engine, $proof, $2, from $old to $here in $took ms"
}

step_failovers() {
  local round
  [[ $proof != fence-url ]] || start_fence "$here" "$there"
  admit "$there" yes
  # The order shifts with each pass, so that both nodes get every outage.
  for ((round = 0; round < ${ROUNDS:-13}; round++)); do
    fail_over $((round + 1)) "${outages[(round + round / ${#outages[@]}) % ${#outages[@]}]}"
  done
}

case $proof in
  detach) setting=CSI_SHIM_DETACH_FENCES=true ;;
  fence-url) setting=CSI_SHIM_FENCE_URL=$fence_url ;;
  *) fail "there is no proof $proof" ;;
esac
if (($# > 0)); then
  run_trial --steps failovers "$@"
  say "PASSED: $engine, $proof: ${ROUNDS:-13} failovers and $(count "$journal") rows"
  exit
fi
case $engine in
  swarm) sample_trial --steps failovers ;;
  nomad) sample_trial --steps failovers --nomad "$engines/trial_sample.nomad.hcl" ;;
  *) fail "there is no engine $engine" ;;
esac

stop_database
within 60 "the disk is detached" jq -e '.attachments | length == 0' "$disks"/state/volumes/*.json
PATH=$PATH:/usr/sbin e2fsck -fn "$disks"/volumes/*/disk || fail "the file system is damaged"
say "PASSED: $engine, $proof: ${ROUNDS:-13} failovers, $(count "$journal") rows, and a clean file system"
