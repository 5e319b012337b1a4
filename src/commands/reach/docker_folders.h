#pragma once

#include "commands/reach/folder.h"
#include "lib/docker/client.h"

namespace shim::reach {

// Those of that engine's wrapped plugins. Unless this user can read one here, its relay is a
// container that sees only that folder, and ends with its connection.
absl::StatusOr<Folders> DockerFolders(const docker::Client& docker);

}  // namespace shim::reach
