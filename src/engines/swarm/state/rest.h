#pragma once

#include "engines/swarm/state/view.h"

namespace shim::swarm {

// Whether nothing about this plugin's volumes is under way. Any change then begins with an event of
// Docker's or with a call to the leader's plugin, so the cluster need not be polled for it.
bool IsAtRest(const ClusterView& view);

}  // namespace shim::swarm
