#pragma once

#include "engines/nomad/node/node_reconciler.h"
#include "engines/nomad/watcher.h"

namespace shim::nomad {

// Keeps a volume that is for one node, or for one writer, from being mounted beside another. Where
// a plugin has no attach step, nothing else does.
//
// A node writes the record of its mount and then reads the others', so of two that come at once, at
// least one sees the other.
struct MountGuard {
  // Before a stage or publish. It waits for as long as anything is in the way or cannot be checked,
  // and fails only if the call is no longer wanted, or the shim is stopping.
  async::Task<absl::Status> Admit(core::Operation& operation) const;

  Link& link;
  const Watcher& watcher;
  NodeReconciler& node;
  std::function<async::Task<>()> ask_for_node_id;
};

}  // namespace shim::nomad
