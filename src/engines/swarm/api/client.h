#pragma once

#include "core/services.h"
#include "lib/loop/loop.h"
#include "proxy/config/settings.h"

namespace shim::swarm_api {

// Swarm's rules, with the Docker API unless its address is "none", or none is given and there is no
// socket.
core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop);

}  // namespace shim::swarm_api
