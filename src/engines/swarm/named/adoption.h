#pragma once

#include "engines/swarm/named/host_watcher.h"

namespace shim::swarm {

// A host that has volumes of its own may start or join a swarm. Each becomes a cluster volume once
// the host has let go of it, by an import, which only a manager can ask for.
class Adoption {
 public:
  Adoption(const core::Services& core, Watcher& swarm, Api& store, HostWatcher& host)
      : core_(core), swarm_(swarm), store_(store), host_(host) {}

  // After each poll of the swarm.
  void Reconcile();
  // For a mount of the swarm's `record`: why it must not stand for the host's volume of that name.
  async::Task<std::optional<std::string>> Check(std::string name, std::string record);
  void Describe(core::Report& report) const;

 private:
  async::Task<> Adopt(std::shared_ptr<const ClusterView> swarm,
                      std::shared_ptr<const ClusterView> host);
  async::Task<absl::Status> HandOver(const ClusterView& host, const Volume& volume) const;
  std::string Advice(const Volume& volume) const;

  const core::Services core_;
  Watcher& swarm_;
  Api& store_;
  HostWatcher& host_;
  bool busy_ = false;
};

}  // namespace shim::swarm
