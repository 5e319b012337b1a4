#pragma once

#include "engines/swarm/state/pass.h"

// Swarm does some of its work only when an object is created. These rules create one, and remove
// it.
namespace shim::swarm {

// A new leader skips attaches and detaches until a create makes it connect to the plugin.
void ReconcileSentinel(ReconcilePass& pass);

// The scheduler never forgets a removed volume. It may pick one for a task that asks for a group,
// and then tries again only after the next change.
void ReconcileGroups(ReconcilePass& pass);

}  // namespace shim::swarm
