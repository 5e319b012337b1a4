#pragma once

#include <absl/status/statusor.h>

#include "core/model/request.h"
#include "engines/swarm/state/cluster.h"

namespace shim::swarm {

// What a named volume's options ask for.
struct VolumeSpec {
  Sharing sharing = Sharing::kOneWriter;
  bool single_node = true;
  int64_t size = 0;
  core::Topology topology;
  SecretIds secrets;         // By their names or IDs.
  core::Context parameters;  // All other options, which a cluster volume has too.

  // The CreateVolume that Swarm would send.
  core::Request RequestFor(const std::string& name) const;
};

absl::StatusOr<VolumeSpec> ParseSpec(const core::Context& options);

// The options that `volume` does not have as they are given. A size counts only if it is larger.
std::vector<std::string> Differences(const core::Context& options, const Volume& volume,
                                     int64_t size);

}  // namespace shim::swarm
