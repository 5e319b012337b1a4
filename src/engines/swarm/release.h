#pragma once

#include "core/engine.h"
#include "engines/swarm/watcher.h"

// The operator's `release`, where the Docker API is at hand.
namespace shim::swarm {

async::Task<absl::StatusOr<core::Clearance>> Clear(core::Steward& steward, Watcher& watcher,
                                                   Api& api, core::ReleaseOrder order);

// The CSI ID of the node that the operator means by a name or either ID.
std::string GoneCsiNode(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                        const core::ReleaseOrder& order);

}  // namespace shim::swarm
