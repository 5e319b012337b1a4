#pragma once

#include "engines/swarm/repairs/saved_records.h"

namespace shim::swarm {

// Keeps new tasks from a volume while it fails over. Its record is saved shortly before that is
// due, and is paused from then until it no longer binds the volume to the old node. Tasks on other
// nodes are stopped if only a new record can end that.
extern const RecordRepair kHoldForFailover;

}  // namespace shim::swarm
