#pragma once

#include "engines/swarm/disks/own_calls.h"

namespace shim::swarm {

// No node mounts a volume without a grant from the leader's shim, which gives one only if the
// occupancy table has no objection. A grant takes one of two ways:
//
// - In the publish context of Swarm's attach. That is the usual way. See calls/attach_calls.h.
// - In a query, if a task waits and that attach brought none. A new leader skips attaches, so the
//   leader's shim first makes the attach itself.
//
// calls/grant_check.h is the node's side.
void ReconcileGrants(ReconcilePass& pass, const OwnCalls& calls);

// Why the volume's topology or another user rules Swarm's attach out for now. Nothing if neither
// does.
std::optional<core::Reason> ReasonToRefuse(const core::Ledger& ledger, const ClusterView& view,
                                           const core::Policy& policy, const AttachKey& key);

}  // namespace shim::swarm
