#pragma once

#include "engines/swarm/snapshot.h"

namespace shim::swarm {

// A task for which Swarm will never publish the volume, where no holder can help and no task runs.
// Only a drain of the volume, which replaces its tasks, gets it going.
const Task* StrandedTask(const ClusterSnapshot& snapshot, const Volume& volume);

}  // namespace shim::swarm
