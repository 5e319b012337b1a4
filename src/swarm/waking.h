#pragma once

#include "swarm/round.h"

// Swarm does some of its work only when an object is created. These rules create one, and remove
// it.
namespace shim::swarm {

// A new leader skips attaches and detaches until a create makes it connect to the plugin.
void TendSentinel(Round& round);

// Docker 23 and 24 free a volume only in a scheduler pass that has a task to place.
void TendNudge(Round& round);

}  // namespace shim::swarm
