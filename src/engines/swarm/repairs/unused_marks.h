#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Makes the scheduler unpublish a volume from a node where no task uses it. It does so only in a
// pass, and two things can prevent that:
//
// - Docker 23 and 24 make a pass only for a task. So the shim creates the nudge, which no node can
//   run.
// - The scheduler does not notice that a volume is paused or drained. In each pass it chooses a
// node
//   for a task that waits, and keeps the volume on that node before the choice is refused. So the
//   shim pauses the node for one pass.
void ReconcileUnusedMarks(ReconcilePass& pass);

// A running task, of any plugin, that a scheduler pass would take its volume from.
const Task* UnreservedUser(const ClusterView& view);

}  // namespace shim::swarm
