#pragma once

#include <memory>

#include "commands/mover/platform.h"
#include "lib/http/endpoint.h"

namespace shim::mover {

// As a manager sees it. `driver` labels the tasks.
std::unique_ptr<Platform> MakeSwarmPlatform(const http::Endpoint& docker,
                                            const std::string& driver);

// One plugin on a host without a swarm.
std::unique_ptr<Platform> MakeHostPlatform(const http::Endpoint& docker, const std::string& driver,
                                           const std::string& state_dir);

}  // namespace shim::mover
