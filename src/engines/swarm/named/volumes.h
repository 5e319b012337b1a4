#pragma once

#include "engines/swarm/named/mounts.h"

namespace shim::swarm {

// Docker gives up on a call after 30 s, and then shows no reason. So the shim answers before that.
inline constexpr absl::Duration kDockersPatience = absl::Seconds(24);
// Begins the error of such a call, if the same call may be made again.
inline constexpr char kStillAtWork[] = "the plugin is still at work on it";

// Where named volumes come from: the swarm, or a host without one.
class NamedVolumes {
 public:
  virtual ~NamedVolumes() = default;

  // OK if it exists, whatever its options.
  virtual async::Task<absl::Status> Create(std::string name, core::Context options) = 0;
  // Docker has made sure that no container on this node has it.
  virtual async::Task<absl::Status> Remove(std::string name) = 0;
  // One look, for a mount that waits.
  virtual async::Task<Outlook> LookFor(const NamedMounts::Waiter& mount) = 0;
};

}  // namespace shim::swarm
