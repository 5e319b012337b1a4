#pragma once

#include "engines/swarm/state/pass.h"

// Swarm drops each node's topology, and so places tasks where their volumes cannot follow.
namespace shim::swarm {

// A task that was given a volume which its node cannot reach, or for which it needs a shim that is
// silent.
bool IsMisplaced(const ClusterView& view, const Task& task);

// Why the shim cannot move such a task. Nothing if it can.
std::optional<core::Notice> ReasonNotToMove(const ClusterView& view, const Task& task);

// Moves misplaced tasks. Nothing but a constraint steers Swarm's scheduler, so their service has
// one until the new task is assigned.
void ReconcilePlacement(ReconcilePass& pass);

}  // namespace shim::swarm
