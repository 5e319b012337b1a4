#pragma once

#include "core/engine.h"
#include "engines/swarm/api.h"

namespace shim::swarm {

// Swarm's rules. Without `api`, only those that need nothing but the plugin's socket.
std::unique_ptr<core::Engine> MakeEngine(core::Steward& steward, std::unique_ptr<Api> api,
                                         absl::Duration watch_interval);

}  // namespace shim::swarm
