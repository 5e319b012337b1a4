#pragma once

#include <absl/status/status.h>

#include <string>
#include <vector>

// The operator's `release`.
namespace shim::core {

struct ReleaseRequest {
  std::string volume_id;
  std::string node_gone;  // The operator's word that this node is gone: a name or either ID.
  bool dry_run = false;
};

struct ReleaseResult {
  std::vector<std::string> steps;  // In words: what was done, or in a dry run would be.
  absl::Status status;             // Why it stopped, naming the user if there is one.
};

}  // namespace shim::core
