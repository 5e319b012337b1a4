#pragma once

#include <sys/types.h>

#include "config/settings.h"

namespace shim::serve {

// The engine is kept waiting no longer than this for a socket: Docker gives up after about 10 s.
inline constexpr absl::Duration kListenAtTheLatest = absl::Seconds(8);

// Runs the proxy in this process until SIGTERM or SIGINT. `settings` came from `sources`, which are
// read again if the plugin's own name calls for a profile. `plugin` is its process under the
// supervisor, and otherwise 0.
absl::Status RunShim(const config::Sources& sources, const config::Settings& settings,
                     pid_t plugin);

}  // namespace shim::serve
