#pragma once

#include "core/services.h"
#include "engines/swarm/calls/guard.h"

namespace shim::swarm {

// Checks that the plugin's mounts reach dockerd, and restarts the plugin if they do not.
//
// After a kill, dockerd starts the new plugin while it cleans up after the old one. That can
// unmount the plugin's folder on the host, and no container then gets a volume. Inside the plugin,
// the folder still looks shared. Docker starts a plugin again that has ended, and mounts the folder
// anew for it.
class PropagationCheck {
 public:
  // `self` is what the last poll has found.
  PropagationCheck(const core::Services& core, Api& api, const Guard& guard, const Self& self);

  // Before a mount. Says why no container could have it.
  async::Task<std::optional<core::Reason>> FindObstacle();
  const std::optional<core::Notice>& trouble() const { return trouble_; }

 private:
  async::Task<> Watch();
  // Unless one is under way.
  void Check();
  async::Task<> CheckAndRepair();
  async::Task<absl::StatusOr<bool>> Probe();
  async::Task<absl::StatusOr<bool>> FindProbe();
  async::Task<std::string> WhyNoRestart();

  const core::Services core_;
  Api& api_;
  const Guard& guard_;
  const Self& self_;
  const absl::Time started_ = core_.executor.Now();
  absl::Time checked_ = absl::InfinitePast();  // For a mount.
  async::Future<> check_ = async::Future<>::Ready({});
  std::optional<core::Notice> trouble_;
  async::Signal found_trouble_;
};

}  // namespace shim::swarm
