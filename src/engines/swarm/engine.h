#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// BASE/staged/ID and BASE/published/ID
inline constexpr core::PathLayout kLayout = {"staged", "published", 1};

// Both are null without Docker's socket.
struct Apis {
  std::unique_ptr<Api> swarm;
  std::unique_ptr<Api> host;  // It keeps volumes, disks and snapshots on this host instead.
};

// Swarm's rules. Without the APIs, only those that need nothing but the plugin's socket.
std::unique_ptr<core::Engine> MakeEngine(const core::Services& services, Apis apis,
                                         absl::Duration watch_interval);

}  // namespace shim::swarm
