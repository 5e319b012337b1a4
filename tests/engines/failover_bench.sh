#!/usr/bin/env bash
# Rows of the benchmark's table: from a power cut to the task running on another node, with the
# engines' own heartbeats and a plugin whose detach shuts a node out. The bare engine is beside it.
# ENGINES is swarm, nomad or both, and SAMPLES the number of power cuts for each median (3).
# shellcheck disable=SC2034  # It shares its variables with failover.sh.
if [[ ${ENGINES:-} != swarm && ${ENGINES:-} != nomad ]]; then
  ENGINES=swarm bash "$0" && ENGINES=nomad bash "$0"
  exit
fi
# shellcheck source=tests/engines/failover_swarm.sh
source "$(dirname "$0")/failover_$ENGINES.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

if [[ $ENGINES == swarm ]]; then
  heartbeat=5s node=c target=60 patience=120 title=Swarm
  add_bare() { each "${nodes[*]}" install_plugin bare bare SAMPLE_NO_STAGE=1; }
else
  heartbeat=10s grace=10s node=n3 target=75 patience=480 title=Nomad
  add_bare() { run_plugin bare; }
fi

# cut_power SECONDS VOLUME...: notes when each task runs elsewhere, as far as it does in that time.
cut_power() {
  local volume left=("${@:2}") start
  start=$(now_ms)
  lab down "$node"
  while ((${#left[@]} > 0 && $(now_ms) - start < $1 * 1000)); do
    for volume in "${!left[@]}"; do
      has_left "$node" "${left[volume]}" || continue
      echo $(($(now_ms) - start)) | tee -a "$common/${left[volume]}.ms" | sed "s/^/${left[volume]}: /"
      unset 'left[volume]'
    done
    sleep 0.5
  done
}

median() { sort -n "$common/$1.ms" | awk '{ ms[NR] = $1 } END { print ms[int((NR + 1) / 2)] }'; }

start_engine 3
add_plugin usual CSI_SHIM_DETACH_FENCES=true
add_plugin quick CSI_SHIM_DETACH_FENCES=true CSI_SHIM_FAILOVER_AFTER=5s
await_plugins
all start_on "$node" usual-1 quick-1
for ((sample = 1; sample <= ${SAMPLES:-3}; sample++)); do
  ((sample == 1)) || all bind_to "$node" usual-1 quick-1
  settle_on "$node" usual-1 quick-1
  cut_power 240 usual-1 quick-1
  within 10 "both tasks write on" all has_had $((2 * sample)) usual-1 quick-1
  bring_back "$node"
  await_plugins
done
usual=$(median usual-1) quick=$(median quick-1)

# In a cluster of its own, because whatever a shim changes would wake Nomad for the bare plugin too.
token='' ports=([bare]=none)
start_engine 3
add_bare
await_plugins
start_on "$node" bare-1
settle_on "$node" bare-1
cut_power "$patience" bare-1
bare="still waits after $patience s"
[[ ! -e $common/bare-1.ms ]] || bare=$(seconds "$(median bare-1)")

work="$title${nomad_version:+ $nomad_version}: from a power cut to the task running on another node"
row "$work" "$(seconds "$usual"); bare $bare" "at most $target s" "$usual" $((target * 1000))
row "The same, with \`failover-after = \"5s\"\`" "$(seconds "$quick")" "at most $((target - 25)) s" \
  "$quick" $(((target - 25) * 1000))
