#!/usr/bin/env bash
# Hosts with volumes of their own become a swarm, which then loses all its power.
# shellcheck source=tests/engines/named.sh
source "$(dirname "$0")/named.sh"

open_lab
start_nodes a b
each "a b" install_plugin disks wrapped

say "each host has a volume"
quietly on a docker volume create --driver disks --opt csi-shim.size=1M first
quietly on b docker volume create --driver disks second
quietly run b --volume second:/data "echo host >/data/log"
quietly on a docker run --detach --name old --network none --stop-timeout 0 --volume first:/data "$shell" \
  "echo host >/data/log; /busybox sleep 86400"
quietly on a csi-shim resize first 8M
quietly on a csi-shim snapshot create first before

say "they become a swarm"
form_swarm worker b
within 30 "doctor names the container that is in the way" says a "first is from before the swarm" doctor
serve one "$(named disks first)" "$sign" --constraint node.hostname==b
within 30 "its name gives no task another disk" says a "one.1.*before the swarm" status
docker rm --force old >/dev/null
within 90 "the manager's volume goes to a task on the worker" equals "host b" log_of disks first
says a "before +first" snapshot list || fail "its snapshot is lost"
within 10 "and it has its size" says a "8MiB" status --usage

within 30 "the worker's doctor prints a command" says b "and run: docker volume create" doctor
command=$(on b csi-shim doctor --json | jq -r '.. | strings | capture("and run: (?<c>.*)").c' | head -n 1) || true
quietly on a sh -c "$command"
serve two "$(named disks second)" "$sign" --constraint node.hostname==b
within 60 "after which a task has its data" equals "host b" log_of disks second
within 20 "and doctor is content" not says b "before the swarm" doctor
equals 2 sh -c "ls $common/disks/volumes | wc -l" || fail "another disk was made"

say "all nodes lose their power"
for node in a b; do lab down $node; done
for node in a b; do lab up $node; done
within 120 "the tasks run again with their data" equals "host b b" log_of disks first
within 60 "both of them" equals "host b b" log_of disks second
docker service rm one two >/dev/null
for name in first second; do within 60 "$name is released" reads created $name; done
expect_no_calls disks '.two_nodes' "a volume was with two nodes"
