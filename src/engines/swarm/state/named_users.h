#pragma once

#include "engines/swarm/state/cluster.h"

namespace shim::swarm {

// The same lists, with each task's templates expanded in its named mounts as its node will expand
// them, and with a task for each claim.
Cluster WithNamedUsers(Cluster cluster);

}  // namespace shim::swarm
