#pragma once

#include "engines/swarm/named/mounts.h"
#include "engines/swarm/watcher.h"

namespace shim::swarm {

// The leader sees only tasks. So a manager keeps a claim for each named volume that its other
// containers have or wait for, and the leader treats that as a task. A worker cannot store one.
class Claims {
 public:
  Claims(const core::Services& core, Watcher& watcher, const NamedMounts& mounts)
      : core_(core), watcher_(watcher), mounts_(mounts) {}

  // After each poll.
  void Reconcile();
  static const ContainerClaim* Find(const ClusterView& view, const std::string& name);

 private:
  async::Task<> Update(std::shared_ptr<const ClusterView> view, std::set<std::string> names);
  std::optional<ContainerClaim> Needed(const ClusterView& view, const std::string& name,
                                       const std::vector<Container>& containers) const;

  const core::Services core_;
  Watcher& watcher_;
  const NamedMounts& mounts_;
  bool busy_ = false;
};

}  // namespace shim::swarm
