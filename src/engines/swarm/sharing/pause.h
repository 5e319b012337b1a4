#pragma once

#include "engines/swarm/repairs/saved_records.h"

namespace shim::swarm {

// Pauses a volume while a node that is away may run a writer that Swarm has forgotten. Swarm would
// otherwise start a second one, and with no call if that one's node has the volume.
extern const RecordRepair kPauseVolume;

}  // namespace shim::swarm
