#pragma once

#include "engines/swarm/disks/provisioning.h"
#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Swarm's creates and deletes. The shim answers for its sentinels, and for a record that it is
// replacing.
class VolumeCalls {
 public:
  // Both are null without the Docker API.
  VolumeCalls(const core::Services& core, Watcher* watcher, Provisioning* provisioning)
      : core_(core), watcher_(watcher), provisioning_(provisioning) {}

  async::Task<core::Answer> Create(core::Operation& operation, core::Request request) const;
  // Gives the answer to a delete that must not reach the plugin.
  std::optional<core::Answer> ScreenDelete(const core::Request& request) const;

 private:
  const core::Services core_;
  Watcher* const watcher_;
  Provisioning* const provisioning_;
};

}  // namespace shim::swarm
