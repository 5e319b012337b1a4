#pragma once

#include "commands/wrap/wrap.h"
#include "lib/docker/client.h"

// Only the shim of Swarm's leader stands between `docker volume rm` and a kept or imported disk,
// and it learns of such disks from Docker's API.
namespace shim::wrap {

// Whether the request takes a shim, or its API, away from a plugin that has it.
bool EndsProtection(const Request& request);

// For such a request. FAILED_PRECONDITION if the plugin has such disks, or if this node is a
// manager that cannot tell, unless the request is forced. Else a warning for the operator, or
// nothing.
absl::StatusOr<std::string> CheckKeptDisks(const docker::Client& docker, const std::string& plugin,
                                           const Request& request);

// Whether a plugin, as Docker describes it, has the socket that `wrap` mounts.
bool HasDockerSocket(const http::Json& plugin);

}  // namespace shim::wrap
