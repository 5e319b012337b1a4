#!/usr/bin/env bash
# Swarm loses a drained node's report that it has unmounted a volume, and the task runs all the same.
#
# The leader overwrites that report when its attach for the next node ends. That does harm only if
# its dispatcher is too busy to see the mark in between. So the test holds up the attach, and keeps
# the dispatcher waiting with large messages that cannot reach the node.
# shellcheck source=tests/engines/swarm.sh
source "$(dirname "$0")/swarm.sh"
open_lab
start_nodes a b
each "a b" install_plugin disks wrapped
on a sh -c 'echo 4096 16384 16384 >/proc/sys/net/ipv4/tcp_wmem'
form_swarm worker b
docker swarm update --dispatcher-heartbeat 60s >/dev/null

large=$(head -c 100000 /dev/zero | tr '\0' x)
availability() { docker node update --availability "$@" >/dev/null; }
# Without the filter, Docker would wait for the proxy that the test has stopped.
marked() {
  prints "$1" curl -sg --unix-socket "$LAB/nodes/a/run/docker.sock" 'http://a/volumes?filters={"driver":["local"]}'
}

availability pause a
create_volume db disks
start_service db db true
for n in 1 2 3 4; do
  docker service create --detach --no-resolve-image --name "large$n" --stop-grace-period 0s \
    --constraint node.hostname==b --container-label "a=$large" --container-label "b=$large" \
    "$shell" '/busybox sleep 86400' >/dev/null
done
within 30 "the task runs on b" runs_on db b
within 30 "and so do the large ones" runs_on large4 b
availability active a

echo "NodeUnpublishVolume hang" >"$common/disks/faults"
signal=STOP kill_child a proxy
availability drain b
within 10 "b has begun to unmount" grep -q NodeUnpublishVolume "$common/disks/started.jsonl"
throughout 1 "and has sent all else, which would hold up its report" marked pending-node-unpublish
on a busybox arp -s 192.0.2.2 02:00:00:00:00:99
for n in 1 2 3 4; do
  docker service rm "large$n" >/dev/null
  throughout 1 "the dispatcher has sent that by itself" marked pending-node-unpublish >/dev/null
done
rm "$common/disks/faults"
within 5 "b has reported the unmount" marked pending-controller-unpublish
signal=CONT kill_child a proxy
within 5 "the leader has overwritten that" marked pending-node-unpublish
on a busybox arp -d 192.0.2.2
throughout 3 "and does not ask b again" marked pending-node-unpublish

within 45 "the task runs on a" runs_on db a
traced b disks "making Swarm's agent reconnect" || fail "Swarm has recovered by itself, so nothing was shown"
expect_no_calls disks .two_nodes "a volume was with two live nodes"
say passed
