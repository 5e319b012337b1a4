#pragma once

#include "lib/docker/client.h"

namespace shim::copy {

// An error unless that Docker has the volume, and no container there can write to it. A task that
// mounted a name which is mistyped would make an empty volume, and copy that.
absl::Status CheckLocalSource(const docker::Client& docker, const std::string& name);

}  // namespace shim::copy
