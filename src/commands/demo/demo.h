#pragma once

#include <absl/status/status.h>

#include "commands/inspect/terminal.h"

namespace shim::demo {

// Sends Swarm's calls for one service's life to the sample plugin: first directly, and then through
// this program's `serve`. It needs no engine, mount or privilege, and leaves no file. An error
// unless the first volume ends up stuck and the second free.
absl::Status Run(const inspect::Terminal& terminal);

}  // namespace shim::demo
