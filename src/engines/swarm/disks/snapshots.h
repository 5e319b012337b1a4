#pragma once

#include "engines/swarm/disks/own_calls.h"

namespace shim::swarm {

// Has the plugin take each snapshot that the operator has put into Swarm's store, and delete each
// that is marked for it.
void ReconcileVolumeSnapshots(ReconcilePass& pass, const OwnCalls& calls);

// Names those that may cost money unseen.
void DescribeVolumeSnapshots(const ClusterView& cluster, absl::Time wall_clock,
                             core::Report& report);

}  // namespace shim::swarm
