#!/usr/bin/env bash
# The leader dies while the other managers' agents report an unmount to it. They then report nothing
# more. The volumes are freed all the same, and a task that lands there by mistake is moved on.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"

open_lab
start_nodes a b c d e
each "a b c d" install_plugin wrapped wrapped SAMPLE_ZONE=west
install_plugin e wrapped wrapped SAMPLE_ZONE=east
form_swarm manager b c
join d worker
join e worker
for node in b c; do
  # Only from its second session does an agent report through its own manager.
  restart_dockerd $node
  within 60 "$node is back" on $node docker node ls
  create_volume "of-$node" wrapped --scope single --sharing onewriter
  start_service "on-$node" "of-$node" 'echo kept >/data/file' --constraint "node.hostname==$node"
  within 60 "a task runs on $node" runs_on "on-$node" $node
done

echo 'NodeUnpublishVolume delay=3s' >"$common/wrapped/faults"
docker service rm on-b on-c >/dev/null
within 30 "both unmount" equals 2 grep -c NodeUnpublishVolume "$common/wrapped/started.jsonl"
lab down a
manager=b

is_free() { reads created "$1" && equals "" attached wrapped "$1"; }
for node in b c; do
  within 240 "the volume of $node is free" is_free "of-$node"
  start_service "after-$node" "of-$node" '/busybox cp /data/file /data/copy' --constraint node.hostname==d
  within 60 "the next task has its data" grep -q kept "$(data wrapped "of-$node")/copy"
done
traced b wrapped "replacing Swarm's record" || traced c wrapped "replacing Swarm's record" ||
  fail "Swarm has heard both reports, so nothing was shown"

# Swarm prefers the node with the fewest tasks, which is then the manager.
docker service create --detach --no-resolve-image --name ballast --replicas 4 --stop-grace-period 0s \
  --constraint node.hostname==e "$shell" '/busybox sleep 86400' >/dev/null
within 60 "other tasks fill e" runs_on ballast "e e e e"
for pair in "b c" "c b"; do
  read -r node other <<<"$pair"
  create_volume "east-$node" wrapped --scope single --sharing onewriter --topology-required zone=east
  start_service "past-$node" "east-$node" true --constraint node.hostname!=d --constraint "node.hostname!=$other"
  within 120 "a task that lands on $node runs in its volume's zone" runs_on "past-$node" e
done
prints "^[bc] Assigned" docker service ps past-b past-c --format '{{.Node}} {{.CurrentState}}' ||
  fail "no task's end has gone unreported, so nothing was shown"
expect_no_calls wrapped .two_nodes "a volume was with two live nodes"
say passed
