#!/usr/bin/env bash
# Failover on four Nomad clients, when more goes wrong than one node.
# STORIES names some of: acting half server gone_after pass.
# shellcheck source=tests/engines/failover_nomad.sh
source "$(dirname "$0")/failover_nomad.sh"

soon=CSI_SHIM_FAILOVER_AFTER=3s

# begin NODE VOLUME SETTING...: a new cluster, whose one plugin has that volume on NODE.
begin() {
  token='' desk=n1 ports=()
  start_engine 4
  add_plugin "${2%%-*}" "${@:3}"
  start_fence "${nodes[@]}"
  await_plugins
  start_on "$1" "$2"
  settle_on "$1" "$2"
  within 10 "it writes" has_had 1 "$2"
}

is_unfenced() { equals 0 fences answered; }
untouched() { has_had 1 share-1 && is_unfenced; }

acts() { api GET "node/$(api GET var/csi-shim/disks/acting | jq -er .Items.node_id)" | jq -er .Name; }

story_acting() {
  begin n4 disks-1 $soon CSI_SHIM_DETACH_FENCES=true
  local node
  # The server's own client must live.
  if equals n1 acts; then
    quietly nomad node drain -enable -yes "$(node_id n1)"
    within 90 "another controller acts" prints '^n[234]$' acts
    make_eligible n1
    await_plugins
  fi
  node=$(acts)
  bind_to "$node" disks-1
  settle_on "$node" disks-1
  lab down "$node"
  within 90 "the next controller moves the task of the one that acted" has_left "$node" disks-1
  within 10 "and has the record" is_recorded disks detach "$node" 1
}

story_half() {
  begin n4 share-1 $soon "CSI_SHIM_FENCE_URL=$fence_url" SAMPLE_NO_ATTACH=1 SAMPLE_LAX=1
  local node
  lab link n3 down
  lab link n4 down
  for node in n3 n4; do within 40 "$node is down" node_is $node down; done
  throughout 30 "with half of the nodes down, nothing moves" untouched
  within 20 "and explain says so" says n1 half explain share-1
  lab link n3 up
  within 120 "once one is back, the other's task moves" has_left n4 share-1
  if is_off n3 || ! is_off n4; then fail "not only n4 was fenced"; fi
}

story_server() {
  begin n4 share-1 $soon "CSI_SHIM_FENCE_URL=$fence_url" SAMPLE_NO_ATTACH=1 SAMPLE_LAX=1
  local node
  lab down n1
  throughout 30 "without a server, nobody is fenced" is_unfenced
  revive n1
  for node in "${nodes[@]}"; do within 90 "$node is ready" node_is "$node" ready; done
  throughout 20 "nor afterwards, and nothing moves" untouched
}

# moves_on_time SETTING
moves_on_time() {
  begin n4 disks-1 "$@"
  lab down n4
  within 40 "its node is down" node_is n4 down
  within 60 "$1 moves the task" has_left n4 disks-1
  within 10 "on record" is_recorded disks time n4 1
  bring_back n4
  await_plugins
  bind_to n4 disks-1
  within 90 "the node can have the volume again" is_on n4 disks-1
  within 30 "nothing is stuck, and nothing waits" is_calm
}
story_gone_after() { moves_on_time CSI_SHIM_NODE_GONE_AFTER=10s; }
story_pass() { moves_on_time CSI_SHIM_DOWN_NODE_DETACH=pass $soon; }

for story in ${STORIES:-acting half server gone_after pass}; do
  say "== $story"
  "story_$story"
done
