#pragma once

#include <sys/types.h>

#include "commands/serve/launch.h"

namespace shim::serve {

// The engine is kept waiting no longer than this for a socket: Docker gives up after about 10 s.
inline constexpr absl::Duration kListenAtTheLatest = absl::Seconds(8);

// Runs the proxy in this process until SIGTERM or SIGINT. `plugin` is its process under the
// supervisor, and otherwise 0.
absl::Status RunShim(const Launch& launch, pid_t plugin);

}  // namespace shim::serve
