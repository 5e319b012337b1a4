#pragma once

#include "engines/swarm/calls/deferrals.h"
#include "engines/swarm/explain/waits.h"
#include "engines/swarm/queries/queries.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Polls the cluster every few seconds, and runs the rules on what it sees. While the cluster is at
// rest, it asks only for Docker's events at that interval.
class Watcher {
 public:
  Watcher(const core::Services& core, Api& api, absl::Duration interval);

  // Why the last poll failed. A worker sees only itself, which is no failure.
  const absl::Status& trouble() const { return trouble_; }
  const Self& self() const { return self_; }
  // Null unless this is a manager and its last poll succeeded.
  const std::shared_ptr<const ClusterView>& view() const { return view_; }
  // Only a worker asks for them: a manager has the tasks.
  const std::vector<Container>& containers() const { return containers_; }
  absl::Time last_asked() const { return last_asked_; }
  const Findings& findings() const { return findings_; }

  // Waits for a poll that starts after now, and gives view(), or null if that takes too long.
  async::Task<std::shared_ptr<const ClusterView>> Fresh();
  void Hurry();
  // Something is happening, so polls are due at the usual interval for a while.
  void Stir();
  // Polls once if the last poll may be long ago.
  void Refresh();
  Api& api() const { return api_; }
  Deferrals& deferrals() { return deferrals_; }

  // Waits until the other nodes have answered, or for a few seconds.
  async::Task<> Survey();
  const Queries& queries() const { return queries_; }

  // Whether the leader lets this node mount that volume, by Swarm's ID, as of a fresh poll.
  async::Task<bool> HasPermit(std::string volume_id);

  // Makes the holders' image, unless this node has it.
  async::Future<> ProvideImage();
  const absl::Status& image_trouble() const { return image_trouble_; }

  // Swarm has called the controller.
  void Connected();
  // Swarm has read the shim's capabilities, or has sent a call that shows it.
  void KnowsCapabilities();
  // Whether this node leads, and Swarm has connected to it without doing so.
  bool HasOldCapabilities() const;
  // Empty without a view.
  std::vector<core::Wait> Waits(std::set<std::string>* nodes_asked = nullptr) const;
  // By the shim's time. Nothing for a task that does not wait.
  std::optional<absl::Time> WaitingSince(const Task& task) const { return waiting_.SinceOf(task); }
  ReconcilerState& state() { return state_; }

 private:
  async::Task<> Watch();
  async::Task<absl::Status> Poll(absl::Time asked);
  async::Task<> AwaitImage();
  bool NeedsImage() const;
  bool MayRest() const;
  async::Task<> Rest(absl::Time until);
  async::Task<> StirOnEvents();
  absl::Time RunRules();
  void SetTrouble(const absl::Status& status);

  const core::Services core_;
  Api& api_;
  const absl::Duration interval_;
  ReconcilerState state_{{core_.executor, kPacing}};
  absl::Status trouble_ = absl::UnavailableError("it has not answered yet");
  Self self_;
  std::vector<Container> containers_;
  std::shared_ptr<const ClusterView> view_;
  Findings findings_;
  absl::Time last_asked_ = absl::InfinitePast();
  absl::Status image_trouble_;
  absl::Time image_checked_ = absl::InfinitePast();
  async::Future<> image_provided_ = async::Future<>::Ready({});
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
