#pragma once

#include "commands/rollout/job.h"

namespace shim::rollout {

// Swaps the plugin of one node: moves the users of its volumes off, has a job do the swap, and
// gives the node back once the services that it had run again. After an error, the caller has to
// release the cluster.
absl::StatusOr<State> SwapNode(Cluster& cluster, const Node& node, const Job::Pull& pull,
                               Order order, const wrap::Console& console);

}  // namespace shim::rollout
