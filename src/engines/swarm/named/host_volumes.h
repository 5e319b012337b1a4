#pragma once

#include "engines/swarm/named/host_calls.h"
#include "engines/swarm/named/host_watcher.h"
#include "engines/swarm/named/volumes.h"

namespace shim::swarm {

// Named volumes on a host without a swarm. Each has a record in the host's store, and takes one
// step at a time towards what Docker wants of it. A step goes on when Docker gives up.
class HostVolumes final : public NamedVolumes {
 public:
  HostVolumes(const core::Services& core, Api& store, HostWatcher& watcher, NamedMounts& mounts,
              const Guard& guard, NodeCalls& node_calls);

  async::Task<absl::Status> Create(std::string name, core::Context options) override;
  async::Task<absl::Status> Remove(std::string name) override;
  async::Task<Outlook> LookFor(const NamedMounts::Waiter& mount) override;

  const Volume* Find(const std::string& csi_id) const;
  // These are for a volume that Find knows. The first is asked before the shim repeats a detach.
  absl::Status CheckDetach(const std::string& csi_id) const;
  // The operator's `release` only ends the wait, since a mount could come between its own steps.
  async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(Volume volume) const;
  absl::Status Release(const std::string& csi_id);

 private:
  enum class Step { kNone, kCreate, kMount, kRelease, kDelete };
  struct Work {
    Step step = Step::kNone;  // The last, or the one that is under way.
    bool running = false;
    absl::Time ended = absl::InfinitePast();
    absl::Status outcome;
    absl::Duration pause;
  };

  void Reconcile(ReconcilePass& pass);
  Step NextStep(const ClusterView& view, const Volume& volume) const;
  async::Task<> Take(Step step, Volume volume);
  async::Task<absl::Status> Carry(Step step, Volume volume);
  // Of a step that has ended since then.
  absl::Status FailureOf(const std::string& name, absl::Time since) const;

  const core::Services core_;
  Api& store_;
  HostWatcher& watcher_;
  NamedMounts& mounts_;
  const Guard& guard_;
  HostCalls calls_;
  std::map<std::string, Work> work_;  // By name.
  std::set<std::string> awaited_;     // A mount may also wait for the swarm's volume of that name.
  std::set<std::string> removing_;
};

}  // namespace shim::swarm
