#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// BASE/staged/ID and BASE/published/ID
inline constexpr core::PathLayout kLayout = {"staged", "published", 1};

// Swarm's rules. Without `api`, only those that need nothing but the plugin's socket.
std::unique_ptr<core::Engine> MakeEngine(const core::Services& services, std::unique_ptr<Api> api,
                                         absl::Duration watch_interval);

}  // namespace shim::swarm
