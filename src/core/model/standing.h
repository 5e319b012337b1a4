#pragma once

#include <string>

namespace shim::core {

// Where a shim stands among those of its plugin.
struct Standing {
  std::string driver;       // The plugin's name in Swarm, or its ID in Nomad.
  bool sees = false;        // It reads the cluster.
  bool acts = false;        // It is the one that makes the repairs.
  bool standalone = false;  // Docker without a swarm.

  bool operator==(const Standing&) const = default;
};

}  // namespace shim::core
