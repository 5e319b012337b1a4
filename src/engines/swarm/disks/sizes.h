#pragma once

#include "engines/swarm/disks/own_calls.h"
#include "engines/swarm/queries/queries.h"

// A resize has two steps. The leader has the controller grow the disk, and then asks each node that
// has the volume to grow its file system. The Disk in Swarm's store says which step is due, so any
// leader can go on.
namespace shim::swarm {

void ReconcileSizes(ReconcilePass& pass, const OwnCalls& calls, const Queries& queries);

}  // namespace shim::swarm
