#!/usr/bin/env bash
# Drains a worker that has many volumes, DRAINS times in a row. Every task has to run again, and
# every volume to leave that node. TASKS sets how many tasks move, each with three volumes.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
open_lab
start_nodes a b c
each "a b c" install_plugin disks wrapped
form_swarm worker b c
count=${TASKS:-33}

starts() { cat "$common"/disks/volumes/*/starts | wc -l; }
all_started() { sleep 1 && (($(starts) >= count * $1)); }
docker node update --availability drain c >/dev/null
on a sh -c "for n in \$(seq $((3 * count))); do docker volume create --driver disks:latest --type mount v\$n; done" >/dev/null
for ((n = 1; n <= count; n++)); do
  # shellcheck disable=SC2016  # The task's shell expands this.
  start_service "s$n" "v$n" 'echo $HOSTNAME >>/data/starts' --constraint node.role==worker \
    --mount "type=cluster,src=v$((n + count)),dst=/b" --mount "type=cluster,src=v$((n + 2 * count)),dst=/c"
done
within 300 "$count tasks run" all_started 1

nodes=(c b)
for ((drain = 1; drain <= ${DRAINS:-30}; drain++)); do
  from=${nodes[drain % 2]}
  docker node update --availability active "${nodes[1 - drain % 2]}" >/dev/null
  docker node update --availability drain "$from" >/dev/null
  within 300 "drain $drain: they have left $from" all_started $((drain + 1))
  equals "" mounts_on "$from" || fail "$from still has mounts"
done
expect_no_calls disks .two_nodes "a volume was with two live nodes"
say passed
