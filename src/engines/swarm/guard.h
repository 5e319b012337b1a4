// Keeps a volume for the containers on this node.
#pragma once

#include "core/steward.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// An error if a container uses that volume here, or may.
async::Task<absl::Status> CheckUnused(const core::Steward& steward, Api& api,
                                      std::string volume_id);

// These give a refusal, or nothing if the call may go on. `api` may be null.
async::Task<std::optional<core::Answer>> Guard(core::Steward& steward, Api* api,
                                               const core::Request& unpublish);
// After the plugin has unpublished: a container may have taken the mount in between. It keeps its
// own copy of that, and comes to no harm as long as the volume stays staged and attached.
async::Task<std::optional<core::Answer>> GuardAgain(core::Steward& steward, Api* api,
                                                    const core::Request& unpublish);

}  // namespace shim::swarm
