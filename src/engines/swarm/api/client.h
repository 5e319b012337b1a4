#pragma once

#include "core/services.h"
#include "lib/http/endpoint.h"
#include "lib/loop/loop.h"
#include "proxy/config/settings.h"

namespace shim::swarm_api {

// Nothing if the address is "none", or none is given and there is no socket.
std::optional<absl::StatusOr<http::Endpoint>> DockerOf(const config::Settings& settings);

// Swarm's rules, with that API if there is one.
core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop);

}  // namespace shim::swarm_api
