#!/usr/bin/env bash
# Failover in a swarm of three managers and a worker, when more goes wrong than one node.
# STORIES names some of: leader half quorum gone_after readers rejoin.
# shellcheck source=tests/engines/failover_swarm.sh
source "$(dirname "$0")/failover_swarm.sh"

soon=CSI_SHIM_FAILOVER_AFTER=3s
# Like NFS, it has no attach step and keeps nobody out.
nfs=(SAMPLE_NO_ATTACH=1 SAMPLE_LAX=1)

# begin NODE VOLUME SETTING...: a new swarm, whose one plugin has that volume on NODE.
begin() {
  manager=a desk=a ports=()
  start_engine 4
  add_plugin "${2%%-*}" "${@:3}"
  run_fence
  await_plugins
  start_on "$1" "$2" ${sharing:+--scope multi --sharing "$sharing"}
  settle_on "$1" "$2"
  within 10 "it writes" has_had 1 "$2"
}

# untouched NODE: $log has one writer, and the fence has not been asked. It needs no manager.
untouched() { equals 1 turns_in "$log" && equals 0 fences answered && not is_off "$1"; }
turns_in() { uniq "$1" | wc -l; }

story_leader() {
  begin a disks-1 $soon CSI_SHIM_DETACH_FENCES=true
  equals a leader || fail "a does not lead"
  manager=b desk=b
  lab down a
  within 90 "the next leader moves the dead leader's task" has_left a disks-1
  within 10 "and has the record" is_recorded disks detach a 1

  local first second
  bring_back a
  await_plugins
  bind_to d disks-1
  settle_on d disks-1
  say "the leader dies in the middle of a failover"
  echo 'ControllerUnpublishVolume node=d hang' >"$common/disks/faults"
  lab down d
  within 60 "the detach has been sent" grep -q 'ControllerUnpublishVolume.*"node_id":"d"' "$common/disks/started.jsonl"
  throughout 5 "while it hangs, nothing moves" has_not_left d disks-1
  first=$(leader)
  second=$(printf '%s\n' a b | grep -vx "$first" | head -n 1)
  manager=$second desk=$second
  lab down "$first"
  rm "$common/disks/faults"
  revive "$first"
  within 120 "the next leader finishes it" has_left d disks-1
  within 30 "nothing is stuck, and nothing waits" is_calm
}

story_half() {
  begin d share-1 $soon "CSI_SHIM_FENCE_URL=$fence_url" "${nfs[@]}"
  log=$(data share share-1)/log
  lab link c down
  lab link d down
  for node in c d; do within 40 "$node is down" node_is $node down; done
  throughout 20 "with half of the nodes down, nothing moves" untouched d
  within 20 "and explain says so" says a half explain share-1
  lab link c up
  within 120 "once one is back, the other's task moves" has_left d share-1
  if is_off c || ! is_off d; then fail "not only d was fenced"; fi
}

story_quorum() {
  begin d share-1 $soon "CSI_SHIM_FENCE_URL=$fence_url" "${nfs[@]}"
  log=$(data share share-1)/log
  lab part on a b c d
  throughout 40 "while no node reaches another, nothing moves, and nobody is fenced" untouched d
  local lines
  lines=$(wc -l <"$log")
  within 5 "the task still writes" not equals "$lines" grep -c . "$log"
  lab part off a b c d
  for node in "${nodes[@]}"; do within 90 "$node is ready" node_is "$node" ready; done
  throughout 10 "nor afterwards" equals 0 fences answered
  within 60 "nothing is stuck, and nothing waits" is_calm
}

story_gone_after() {
  begin d disks-1 CSI_SHIM_NODE_GONE_AFTER=10s
  lab down d
  within 40 "its node is down" node_is d down
  throughout 5 "at first the task waits" has_not_left d disks-1
  within 40 "then node-gone-after moves it" has_left d disks-1
  within 10 "on record" is_recorded disks time d 1
  bring_back d
  bind_to d disks-1
  within 90 "the node can have the volume again" is_on d disks-1
  within 30 "nothing is stuck, and nothing waits" is_calm
}

story_readers() {
  sharing=onewriter begin d share-1 $soon "CSI_SHIM_FENCE_URL=$fence_url" "${nfs[@]}"
  local node
  for node in b c; do
    start_service "reader-$node" share-1,readonly true --constraint "node.hostname==$node"
    within 30 "a reader runs on $node" runs_on "reader-$node" $node
  done
  lab link d down
  within 90 "the writer moves" has_left d share-1
  is_off d || fail "d still has power"
  within 10 "and writes" has_had 2 share-1
  # Swarm admits the next writer only to a volume that nobody uses, so the readers restart.
  for node in b c; do within 60 "a reader runs on $node again" runs_on "reader-$node" $node; done
  bring_back d
  within 30 "nothing is stuck, and nothing waits" is_calm
}

story_rejoin() {
  begin d disks-1 $soon
  local old
  old=$(docker node inspect -f '{{.ID}}' d)
  lab down d
  within 40 "its node is down" node_is d down
  quietly docker node rm --force d
  within 60 "once it is removed, the task moves" has_left d disks-1
  revive d
  quietly on d docker swarm leave --force
  join d worker
  await_plugins
  bind_to d disks-1
  within 90 "the node joins again under its name, and has the volume" is_on d disks-1
  within 30 "nothing is stuck, and nothing waits" is_calm
  throughout 75 "for good" is_calm
  not says a "$old|${old:0:12}" status || fail "status has the removed node's ID"
  not says a "$old|${old:0:12}" explain disks-1 || fail "explain has the removed node's ID"
}

for story in ${STORIES:-leader half quorum gone_after readers rejoin}; do
  say "== $story"
  "story_$story"
done
