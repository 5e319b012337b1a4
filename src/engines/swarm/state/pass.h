#pragma once

#include "core/calls/history.h"
#include "core/calls/tracer.h"
#include "core/reconcile/repair_scheduler.h"
#include "core/services.h"
#include "engines/swarm/api.h"
#include "engines/swarm/state/attachments.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// Swarm acts on a change within a second, so what outlasts this is not just in passing.
constexpr absl::Duration kSettled = absl::Milliseconds(1200);

inline constexpr core::RepairScheduler::Pacing kPacing = {absl::Milliseconds(250),
                                                          absl::Seconds(30), absl::Minutes(30)};

struct Finding {
  core::Notice notice;
  bool stuck = false;

  bool operator==(const Finding&) const = default;
};

// By the volume's CSI ID; those about the whole cluster are under an empty one.
using Findings = std::map<std::string, std::vector<Finding>>;

// What the rules carry from one pass to the next. All of it may be lost.
struct ReconcilerState {
  explicit ReconcilerState(async::Executor& executor)
      : scheduler(executor, kPacing), attachments(executor) {}

  core::RepairScheduler scheduler;
  Attachments attachments;
  std::map<Holder, std::set<std::string>> served;  // The tasks that each holder was seen to serve.
  bool stale_notes_mended = false;
  // When Swarm last called the controller, unless it may have changed its leader since. A new
  // leader skips attaches and detaches until a create or delete has made it connect.
  std::optional<absl::Time> connected;
  // Since Swarm last called, this shim has created a sentinel; and Swarm has made it without a
  // call.
  bool sentinel_created = false;
  bool sentinel_unseen = false;
  // Of one service's misplaced tasks. A move that does not help is repeated ever more slowly.
  struct Moves {
    std::set<std::string> choices;  // The nodes that they could go to.
    size_t template_hash = 0;
    absl::Time last = absl::InfinitePast();
    absl::Duration pause;
  };
  std::map<std::string, Moves> moves;
  // By task: when it was stopped for sharing a volume, and what `doctor` says of that.
  std::map<std::string, std::pair<absl::Time, core::Notice>> evictions;
  // By a failover's name: how its last attempt here has left it, until that is stored.
  std::map<std::string, core::Failover> attempts;
  // The snapshots, by their configs, for which no call has been sent by anyone.
  std::set<std::string> snapshots_unsent;
  // Those that this leader has begun, and for which no earlier one can call.
  std::set<std::string> snapshots_begun;
  NamedFacts named;
  std::set<std::string> writers;  // The tasks that this manager has seen allowed to write.
  absl::Time leading_since = absl::InfiniteFuture();
  // By the name of a sentinel. See own_calls.h.
  std::map<std::string, async::Future<std::shared_ptr<const core::Wire>>> creates_with_secrets;
  async::Signal changed;  // A repair has changed something, so the next view is due.
};

// One view, and what the rules make of it. Every manager runs the rules, so that each can
// explain a volume, but only the leader's change anything.
struct ReconcilePass {
  // Whether every pass for `duration` has asked about this key.
  bool Lasted(const std::string& key, absl::Duration duration) {
    return state.scheduler.Lasted(key, duration);
  }

  // Starts a repair, if `mode` and the scheduler allow it.
  void Repair(const std::string& key, core::Mode mode, const std::string& csi_id,
              const core::Reason& why, core::Repair repair);
  // The same on any manager.
  void RepairAnywhere(const std::string& key, const std::string& csi_id, const core::Reason& why,
                      core::Repair repair);

  // Says why a volume is kept, or a task waits.
  void Keep(const std::string& csi_id, core::Notice notice, bool stuck = true);

  // Something is on its way, and the next view should not wait for long.
  void Expect() { next_poll = std::min(next_poll, view.asked + absl::Seconds(1)); }

  std::string NodeName(const std::string& node_id) const;

  const core::Services& services;
  Api& api;
  ReconcilerState& state;
  const std::shared_ptr<const ClusterView> shared_view;
  const bool may_repair;

  const ClusterView& view = *shared_view;
  const core::Policy& policy = services.policy;
  core::Ledger& ledger = services.ledger;
  const core::CallHistory& history = services.history;
  Findings findings;
  RequestsByNode requests;  // Each node in it gets a query.
  absl::Time next_poll = absl::InfiniteFuture();
};

// A repair that is one call to the API. The call is made only if the repair is started.
core::Repair Ask(std::function<Api::Done()> call);

core::Repair Store(Api& api, OwnObject object);
core::Repair Remove(Api& api, Kind kind, std::string id);

// The outcome of a repair that is a call to the plugin. Those are in the trace already, and so is
// the shim's own reason not to send one.
absl::StatusOr<core::Outcome> OutcomeOf(const core::Answer& answer);

// Any update of a volume makes Swarm retry its calls at once, and run its scheduler.
async::Task<absl::Status> TouchVolume(Api& api, std::string id);

}  // namespace shim::swarm
