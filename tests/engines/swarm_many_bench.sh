#!/usr/bin/env bash
# Rows of the benchmark's table: 60 services with a volume each and an instant plugin, on a real
# swarm with the shim and bare, and then what the idle manager's dockerd costs.
# The times are medians of seven, because single runs differ by a third.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
# shellcheck source=tests/engines/bench.sh
source "$engines/bench.sh"

count=60
idle_seconds=${IDLE_SECONDS:-120}
all_created() { equals $count grep -c ' created$' <(docker volume ls --cluster); }
all_running() { equals $count grep -c 1/1 <(docker service ls); }
# In hundredths of a second, with the programs that it has run.
dockerd_time() { on a cat "/proc/$(on a cat /run/docker.pid)/stat" | awk '{ print $14 + $15 + $16 + $17 }'; }

declare -A all
kinds=(wrapped bare bare wrapped)
for ((run = 0; run < 14; run++)); do
  kind=${kinds[run % 4]}
  open_lab
  start_nodes a b c
  # Bare, a strict plugin would never let a volume go.
  each "a b c" install_plugin sample "$kind" SAMPLE_LAX=1
  form_swarm worker b c
  # Each shim imports its image once, which belongs to its installation.
  for node in a b c; do
    [[ $kind == bare ]] || within 30 "$node has its image" on $node docker image inspect localhost:0/csi-shim-holder:1
  done

  start=$(now_ms)
  for ((n = 0; n < count; n++)); do docker volume create --driver sample:latest --type mount "v$n" >/dev/null; done
  timed create "the volumes are created" all_created
  start=$(now_ms)
  for ((n = 0; n < count; n++)); do start_service "s$n" "v$n" true; done
  timed run "the services run" all_running

  # These pauses are the measurement: the first lets the cluster come to rest.
  if [[ -z ${took[$kind idle]:-} ]]; then
    sleep 15
    before=$(dockerd_time)
    sleep "$idle_seconds"
    took[$kind idle]=$(($(dockerd_time) - before))
  fi

  start=$(now_ms)
  docker service ls -q | xargs "$engines/lab" enter a docker service rm >/dev/null
  timed release "the volumes are free" all_created
  for step in create run release; do all[$kind $step]+="${took[$kind $step]}"$'\n'; done
done
for key in "${!all[@]}"; do took[$key]=$(printf %s "${all[$key]}" | sort -n | sed -n 4p); done

for step in create run release; do
  times=$(ratio "${took[wrapped $step]}" "${took[bare $step]}")
  row "Swarm: 60 services with a volume each, $step" \
    "$(seconds "${took[wrapped $step]}"); bare $(seconds "${took[bare $step]}"): $times times" "at most 1.1 times" "$times" 1.1
done
times=$(ratio "${took[wrapped idle]}" "${took[bare idle]}")
row "dockerd on an idle manager with those services" \
  "$(ratio "${took[wrapped idle]}" "$idle_seconds")% of a core; bare $(ratio "${took[bare idle]}" "$idle_seconds")%: $times times" \
  "at most 1.3 times" "$times" 1.3
