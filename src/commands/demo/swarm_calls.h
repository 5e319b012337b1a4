#pragma once

#include <absl/status/statusor.h>

#include "commands/inspect/terminal.h"

namespace shim::demo {

inline constexpr char kVolumeName[] = "data";
inline constexpr char kNode[] = "node-1";

// Makes the calls that Docker 28 makes for `volume create`, `service create` and `service rm`, and
// prints each with its answer. Stages and publishes go below `folder`. Gives the volume's ID,
// whether or not the detach at the end was refused.
absl::StatusOr<std::string> PlaySwarm(const std::string& socket, const std::string& folder,
                                      const inspect::Terminal& terminal);

}  // namespace shim::demo
