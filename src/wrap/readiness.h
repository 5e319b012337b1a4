#pragma once

#include "wrap/docker_plugins.h"

namespace shim::wrap {

// Waits until the shim of a manager's plugin has noted what is attached, since the restart of
// dockerd that follows a swap makes Swarm drop the detaches that are pending. False if it has not
// within a minute, or says that it cannot.
bool AwaitClusterSnapshot(const Host& host, const std::string& plugin_id);

}  // namespace shim::wrap
