#pragma once

#include "engines/swarm/state/view.h"

namespace shim::swarm {

// A task for which Swarm will never publish the volume, where no holder can help and no task runs.
// Only a drain of the volume, which replaces its tasks, gets it going.
const Task* StrandedTask(const ClusterView& view, const Volume& volume);

}  // namespace shim::swarm
