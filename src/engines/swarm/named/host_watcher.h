#pragma once

#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Shows a host without a swarm as a cluster of one node, and runs the rules for sizes and snapshots
// on that. These views never reach the rules that repair Swarm: a host that has left a swarm would
// take all its former nodes for gone.
class HostWatcher final : public ViewSource {
 public:
  // `store` is the host's. `docker` says whether the host is in a swarm.
  HostWatcher(const core::Services& core, Api& store, const Watcher& docker,
              absl::Duration interval);

  const std::shared_ptr<const ClusterView>& view() const override { return view_; }
  async::Task<std::shared_ptr<const ClusterView>> Fresh() override;
  void Hurry() override;
  // Why the store cannot be read.
  const absl::Status& trouble() const { return trouble_; }
  // Whether the view's tasks are all the containers that run.
  bool knows_users() const { return knows_users_; }
  std::function<void(ReconcilePass&)> on_pass;

  void Describe(core::Report& report) const;

 private:
  async::Task<> Watch();
  async::Task<absl::Status> Poll(absl::Time asked);
  absl::Time Reconcile();
  AskNode OwnAnswer() const;

  const core::Services core_;
  Api& store_;
  const Watcher& docker_;
  const absl::Duration interval_;
  ReconcilerState state_{core_.executor};
  NodeExpansion expansion_{core_, state_.changed};
  Queries queries_{core_, store_, expansion_, state_.changed};
  WaitingTasks waiting_{core_.ledger};
  std::shared_ptr<const ClusterView> view_;
  absl::Status trouble_;
  Findings findings_;
  absl::Time last_asked_ = absl::InfinitePast();
  bool knows_users_ = false;
  bool hurried_ = true;
  async::Signal looked_;
};

}  // namespace shim::swarm
