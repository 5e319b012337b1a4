#pragma once

#include "engines/swarm/state/pass.h"

// Only the leader's shim can tell whether a node may have a volume that is for one node or one
// writer. It says so in the publish context of the attach. Where a new leader has skipped that
// attach, the node refuses to mount until a query brings it a permit.
//
// A node also needs one to mount any volume again under an attach that it has let go. Swarm asks
// for that if its leader has overwritten the record with an old copy, and may never ask to unmount.
namespace shim::swarm {

inline bool UsesPermits(const core::Policy& policy) {
  return policy.repairs.guard == core::Mode::kOn;
}

// Adds to `requests` the permits for the nodes that wait for one and may have it.
void GrantPermits(ReconcilePass& pass, RequestsByNode& requests);

}  // namespace shim::swarm
