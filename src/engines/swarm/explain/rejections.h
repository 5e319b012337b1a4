#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Finds the nodes whose Docker keeps rejecting tasks, as it does not see the plugin's mounts.
//
// A dockerd that is started after a kill can unmount the new plugin's folder on the host when it
// cleans up after the old one. Inside the plugin, that folder still looks shared.
void FindUnseenMounts(ReconcilePass& pass);

}  // namespace shim::swarm
