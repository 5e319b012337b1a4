#pragma once

#include "engines/swarm/queries/queries.h"

namespace shim::swarm {

// Takes volumes from nodes that are down. Each step follows from what Swarm's store shows, so any
// leader can take the next:
//
// 1. hold.h saves the volume's record, and pauses it.
// 2. The failover is stored, the proof is got, and the volume is detached.
// 3. Swarm's scheduler counts the old task for a day, so repairs/replace.h makes a new record.
// 4. When the node is back, it drops its old mount. Until then it gets no grant for that volume.
void ReconcileFailovers(ReconcilePass& pass, const Queries& queries);

// Whether Swarm still has the node in that outage.
async::Task<absl::Status> CheckStillDown(Api& api, std::string node_id,
                                         std::optional<int64_t> outage);

}  // namespace shim::swarm
