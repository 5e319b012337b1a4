#pragma once

#include "core/reconcile/repair_scheduler.h"
#include "core/services.h"
#include "engines/swarm/state/cluster.h"

namespace shim::swarm {

// This node's part in a resize. See sizes.h.
class NodeExpansion {
 public:
  NodeExpansion(const core::Services& core, async::Signal& changed);

  // Grows the file system of each of these volumes that is published here. Both go by CSI ID.
  void Reconcile(const std::map<std::string, Growth>& sizes);
  int64_t GrownTo(const std::string& csi_id) const;

 private:
  core::Repair Grow(std::string csi_id, Growth growth);

  const core::Services core_;
  async::Signal& changed_;
  core::RepairScheduler scheduler_;
  std::map<std::string, int64_t> grown_;  // It may be lost, because the call can be repeated.
};

}  // namespace shim::swarm
