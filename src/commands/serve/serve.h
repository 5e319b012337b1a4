#pragma once

#include <functional>
#include <string>
#include <vector>

#include "proxy/config/settings.h"

namespace shim::serve {

// Prints an error's line, if it is one, and gives the status to exit with.
using Exit = std::function<int(const absl::Status&)>;

// The whole of `csi-shim serve`: checks all that can be wrong, and then runs the proxy, under a
// supervisor if there is a `plugin` to start. It forks, so the process must have no other thread.
// Returns the status to exit with.
int Serve(config::Sources sources, const std::vector<std::string>& plugin,
          const std::string& version, const Exit& exit);

}  // namespace shim::serve
