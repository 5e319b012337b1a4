#pragma once

#include "core/reconcile/repair_scheduler.h"
#include "engines/nomad/failover/outages.h"

namespace shim::nomad {

// Takes volumes from nodes that are down. Each step follows from what Nomad's store shows, so any
// acting shim can take the next:
//
// 1. The failover is stored, and the record of the node's mount is marked as revoked.
// 2. The proof is got, and the volume is detached.
// 3. That record is marked as fenced, and Nomad is woken to end the claim.
//
// The record stays until the node has dropped its old mount, and keeps the volume from it.
class Failovers {
 public:
  Failovers(const core::Services& core, Link& link, Watcher& watcher, Outages& outages);

  // On the acting shim, for each view.
  void Reconcile();
  // This shim has begun to act.
  void Restart() { outages_.acting_since = link_.Now(); }

  // On any controller, after the operator's release has done the second step.
  async::Task<> NoteReleased(core::ReleaseRequest release);

 private:
  void Consider(const VolumeState& state, const Node& node);
  void Conclude(const VolumeState& state, const core::Failover& failover);
  void Start(const std::string& key, const std::string& volume_id, async::Task<absl::Status> work);

  async::Task<absl::Status> Take(core::Failover failover);
  async::Task<absl::Status> CheckStillDown(const core::Failover& failover);
  async::Task<absl::Status> StoreAndRevoke(core::Failover& failover);
  async::Task<absl::Status> Store(core::Failover& failover);
  async::Task<absl::Status> Finish(core::Failover failover, std::vector<Unstarted> waiters);
  async::Task<absl::Status> Discard(core::Failover failover);

  const core::Services core_;
  Link& link_;
  Watcher& watcher_;
  Outages& outages_;
  core::RepairScheduler scheduler_;
};

}  // namespace shim::nomad
