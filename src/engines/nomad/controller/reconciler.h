#pragma once

#include "core/reconcile/repair_scheduler.h"
#include "engines/nomad/controller/evidence.h"
#include "engines/nomad/failover/failovers.h"
#include "engines/nomad/state/lease.h"

namespace shim::nomad {

// The repairs that one shim makes for the whole plugin. The others stand by to take over.
class Reconciler {
 public:
  Reconciler(Link& link, Watcher& watcher, const core::AttachRule& attaches, Failovers& failovers);

  async::Task<> Run();
  // Lets a replacement end, and hands over.
  async::Task<> Finish();

  bool IsActing() const { return lease_.IsHeld(); }
  const std::string& acting_node() const { return lease_.holder_node(); }
  // What last stopped a repair of the volume.
  std::vector<std::string> Obstacles(const std::string& volume_id) const;

 private:
  // What a key of the scheduler is about.
  struct Finding {
    std::string volume_id;
    std::string space;  // Where jobs may be blocked by it.
    int64_t wakes_before = 0;
    bool seen = false;
  };

  async::Task<> Pass();
  // True if Nomad has been woken for one of them for minutes, and it is still there.
  bool ConsiderClaims(const std::string& volume_id, const VolumeState& state,
                      const Membership& members);
  async::Task<absl::Status> CountedWake(std::string volume_id);
  void ConsiderAttachments(const VolumeState& state, const Membership& members, bool woken_in_vain);
  void ConsiderMounts(const VolumeState& state, const Membership& members);
  async::Task<> Adopt(const ClusterView& seen, const ClusterView& now);
  async::Task<> ConsiderSaved();
  async::Task<> ConsiderLeases();
  void EndPass();
  async::Task<absl::Status> Evaluate(std::string space);

  // Remembers the finding. True if it has lasted for `grace`, and its pause is over.
  bool IsDue(const std::string& key, const std::string& volume_id, absl::Duration grace);
  void Start(const std::string& key, async::Task<absl::Status> work);

  Link& link_;
  Watcher& watcher_;
  Lease lease_;
  const core::AttachRule& attaches_;
  Failovers& failovers_;
  core::RepairScheduler scheduler_;
  std::map<std::string, Finding> findings_;
  int64_t evaluations_ = 0;
  std::set<std::string> blocked_in_;  // Namespaces whose blocked jobs are still to be evaluated.
  std::shared_ptr<const ClusterView> last_view_;  // Of the last pass in this term.
  bool waking_ = false;
  int64_t wakes_ = 0;
  bool stopping_ = false;
};

}  // namespace shim::nomad
