#!/usr/bin/env bash
# A client dies again before its agent has told Nomad of the plugin, and its volume still moves.
# shellcheck source=tests/engines/failover_nomad.sh
source "$(dirname "$0")/failover_nomad.sh"

grace=5s desk=n2
start_engine 3
add_plugin disks CSI_SHIM_FAILOVER_AFTER=3s CSI_SHIM_DETACH_FENCES=true
await_plugins
start_on n3 disks-1
settle_on n3 disks-1
within 10 "it has a writer" has_had 1 disks-1

lab down n3
echo 'NodeGetInfo fail=UNAVAILABLE' >"$common/disks/faults"
revive n3
within 60 "Nomad has lost the CSI ID of n3" holds "node/$(node_id n3)" '.CSINodePlugins.disks.NodeInfo.ID // "" | . == ""'
lab down n3
rm "$common/disks/faults"
within 180 "its task moves by itself" has_left n3 disks-1
within 10 "and writes on" has_had 2 disks-1
traced '"cause":"replace"' || fail "Nomad has released the claim by itself, so this has shown nothing"
within 20 "nothing is stuck, and nothing waits" is_calm
bring_back n3
say passed
