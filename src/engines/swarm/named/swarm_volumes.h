#pragma once

#include "engines/swarm/named/claims.h"
#include "engines/swarm/named/volumes.h"

namespace shim::swarm {

// Named volumes in a swarm, as one node sees them. See holders.h for the leader's part.
class SwarmVolumes final : public NamedVolumes {
 public:
  SwarmVolumes(const core::Services& core, Watcher& watcher) : core_(core), watcher_(watcher) {}

  // A worker only checks the options, because the leader has them from the task.
  async::Task<absl::Status> Create(std::string name, core::Context options) override;
  // A manager deletes the volume, as it would a cluster volume. A worker does nothing.
  async::Task<absl::Status> Remove(std::string name) override;
  async::Task<Outlook> LookFor(const NamedMounts::Waiter& mount) override;

  // `known` says that Docker has been told of it on this node.
  async::Task<bool> Exists(std::string name, bool known);
  // Whether a mount may be for a container that is no task, and this node can claim for it.
  bool MayClaim(const std::string& name) const;

 private:
  Hindrance WhyNotHere(const NamedMounts::Waiter& mount) const;
  async::Task<absl::StatusOr<Volume>> AwaitUnused(std::string name, absl::Time deadline);

  const core::Services core_;
  Watcher& watcher_;
};

}  // namespace shim::swarm
