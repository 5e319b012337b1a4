#pragma once

#include <absl/time/time.h>

#include <functional>

#include "commands/wrap/wrap.h"

// `wrap --all-nodes`. Each node wraps its own plugin, so that no node's files or settings leave it.
// The registry only carries the shim there.
namespace shim::rollout {

struct Request {
  wrap::Request wrap;
  std::string repository;             // If empty, that of the last rollout.
  std::vector<std::string> binaries;  // The shim for other processors.
  absl::Duration timeout;             // For each wait.
  std::string version;                // Of this program.
  std::function<bool()> confirm;      // Whether to carry out the plan that was shown.
  std::function<bool()> interrupted;
};

absl::Status Run(const Request& request, const wrap::Console& console);

}  // namespace shim::rollout
