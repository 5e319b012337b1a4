#pragma once

#include "engines/swarm/repairs/saved_records.h"

namespace shim::swarm {

// Drains a volume for a moment, if Swarm will never publish it for its tasks, no holder can help
// and none of them runs. Swarm then replaces those tasks.
extern const RecordRepair kDrainVolume;

}  // namespace shim::swarm
