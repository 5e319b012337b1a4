// Keeps a volume for the containers on this node.
#pragma once

#include "core/steward.h"
#include "swarm/api.h"

namespace shim::swarm {

// An error if a container uses that volume here, or may.
flow::Task<absl::Status> CheckUnused(const core::Steward& steward, Api& api, std::string volume_id);

// These give a refusal, or nothing if the call may go on. `api` may be null.
flow::Task<std::optional<core::Answer>> Guard(core::Steward& steward, Api* api,
                                              const core::Request& unpublish);
// After the plugin has unpublished: a container may have taken the mount in between. It keeps its
// own copy of that, and comes to no harm as long as the volume stays staged and attached.
flow::Task<std::optional<core::Answer>> GuardAgain(core::Steward& steward, Api* api,
                                                   const core::Request& unpublish);

}  // namespace shim::swarm
