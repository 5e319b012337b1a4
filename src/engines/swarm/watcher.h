#pragma once

#include "engines/swarm/calls/deferrals.h"
#include "engines/swarm/explain/waits.h"
#include "engines/swarm/queries/image.h"
#include "engines/swarm/queries/queries.h"
#include "engines/swarm/repairs/reconnect.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Polls the cluster every few seconds, and runs the rules on what it sees. While the cluster is at
// rest, it asks only for Docker's events at that interval.
class Watcher final : public ViewSource {
 public:
  Watcher(const core::Services& core, Api& api, absl::Duration interval);

  // Why the last poll failed. A worker sees only itself, which is no failure.
  const absl::Status& trouble() const { return trouble_; }
  const Self& self() const { return self_; }
  // Docker has said that it is in no swarm.
  bool IsStandalone() const { return !self_.name.empty() && self_.node_id.empty(); }
  // Null unless this is a manager and its last poll succeeded.
  const std::shared_ptr<const ClusterView>& view() const override { return view_; }
  // Only a worker asks for them: a manager has the tasks.
  const std::vector<Container>& containers() const { return containers_; }
  absl::Time last_asked() const { return last_asked_; }
  const Findings& findings() const { return findings_; }

  async::Task<std::shared_ptr<const ClusterView>> Fresh() override;
  void Hurry() override;
  // Something is happening, so polls are due at the usual interval for a while.
  void Stir();
  // Polls once if the last poll may be long ago.
  void Refresh();
  Api& api() const { return api_; }
  Deferrals& deferrals() { return deferrals_; }

  // Waits until the other nodes have answered, or for a few seconds.
  async::Task<> Survey();
  const Queries& queries() const { return queries_; }

  // What the leader asks of this node. Look polls anew, and says whether that has succeeded.
  const Requests& requests() const { return queries_.own_requests(); }
  async::Task<bool> Look();
  std::function<void(const Requests&)> on_requests;  // After each poll.

  OwnImage& image() { return image_; }
  Reconnect& reconnect() { return reconnect_; }

  // Swarm has called the controller.
  void Connected();
  // Swarm has read the shim's capabilities, or has sent a call that shows it.
  void KnowsCapabilities();
  // Whether this node leads, and Swarm has connected to it without doing so.
  bool HasOldCapabilities() const;
  // Empty without a view.
  std::vector<core::Wait> Waits() const;
  // By the shim's time. Nothing for a task that does not wait.
  std::optional<absl::Time> WaitingSince(const Task& task) const { return waiting_.SinceOf(task); }
  ReconcilerState& state() { return state_; }
  const ReconcilerState& state() const { return state_; }

 private:
  async::Task<> Watch();
  async::Task<absl::Status> Poll(absl::Time asked);
  void NoteNodes(const Cluster& cluster, absl::Time asked);
  void CarryOutRequests();
  bool MayRest() const;
  async::Task<> Rest(absl::Time until);
  async::Task<> StirOnEvents();
  async::Task<> HurryOnQueries();
  absl::Time Reconcile();
  void SetTrouble(const absl::Status& status);

  const core::Services core_;
  Api& api_;
  const absl::Duration interval_;
  ReconcilerState state_{core_.executor};
  absl::Status trouble_ = absl::UnavailableError("it has not answered yet");
  Self self_;
  std::vector<Container> containers_;
  std::shared_ptr<const ClusterView> view_;
  Findings findings_;
  absl::Time last_asked_ = absl::InfinitePast();
  NodeFacts facts_;
  std::string leader_;
  absl::Time last_view_time_ = absl::InfinitePast();
  OwnImage image_{core_, api_};
  Reconnect reconnect_{core_};
  WaitingTasks waiting_{core_.ledger};
  NodeExpansion expansion_{core_, state_.changed};
  Queries queries_{core_, api_, expansion_, state_.changed};
  Deferrals deferrals_{core_, api_, view_};
  absl::Time stirred_;
  bool resting_ = false;
  bool hurried_ = false;
  bool knows_capabilities_ = false;
  async::Signal looked_;
};

}  // namespace shim::swarm
