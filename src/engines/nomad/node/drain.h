#pragma once

#include "engines/nomad/node/node_reconciler.h"

namespace shim::nomad {

// A drain can stop the plugin before its users, and Nomad then no longer calls it to unmount.
class Drain {
 public:
  Drain(Link& link, const core::Ledger& ledger, core::Host& host, NodeReconciler& node)
      : link_(link), ledger_(ledger), host_(host), node_(node) {}

  // Keeps up with the node, because on older versions a task's identity ends as soon as the task is
  // told to stop.
  async::Task<> Follow(OwnTask task);

  // After SIGTERM: waits until nothing is mounted or the task is about to be killed, unless the
  // node is known not to drain.
  async::Task<> OutlastUsers();

 private:
  // Returns the node's index, or 0 after a failure.
  async::Task<uint64_t> ReadNode(Block block);

  Link& link_;
  const core::Ledger& ledger_;
  core::Host& host_;
  NodeReconciler& node_;
  std::optional<OwnTask> task_;
  bool draining_ = false;
  absl::Time known_until_ = absl::InfinitePast();
};

}  // namespace shim::nomad
