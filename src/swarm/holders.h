#pragma once

#include "swarm/round.h"

namespace shim::swarm {

// Keeps a holder wherever a task needs a volume that Swarm's scheduler would not keep published:
// for global tasks, and for a task that was assigned while its node was letting the volume go.
void TendHolders(Round& round);

}  // namespace shim::swarm
