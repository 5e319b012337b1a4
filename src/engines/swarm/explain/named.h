#pragma once

#include "engines/swarm/explain/obstacles.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// What keeps a named volume from a task. Mostly that is what keeps the task's holder from starting.
std::optional<Obstacle> FindObstacle(const ClusterView& view, const core::Ledger& ledger,
                                     const Task& task, const NamedMount& mount);

// Gives nodes the reasons that last, for the errors that `docker service ps` shows.
void TellNodesWhy(ReconcilePass& pass);

// Names the tasks whose options differ from those of the volume that they get.
void RemarkOnOptions(const ClusterView& view, core::Report& report);

}  // namespace shim::swarm
