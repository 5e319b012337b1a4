#pragma once

#include "config/settings.h"
#include "core/services.h"
#include "loop/loop.h"

namespace shim::swarm_api {

// Swarm's rules, with the Docker API unless its address is "none", or none is given and there is no
// socket.
core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop);

}  // namespace shim::swarm_api
