#pragma once

#include <set>

#include "core/steward.h"
#include "engines/swarm/api.h"
#include "engines/swarm/snapshot.h"

namespace shim::swarm {

// Swarm acts on a change within a second, so what outlasts this is not just in passing.
constexpr absl::Duration kSettled = absl::Milliseconds(1200);

struct Finding {
  core::Notice notice;
  bool stuck = false;

  bool operator==(const Finding&) const = default;
};

// By the volume's CSI ID; those about the whole cluster are under an empty one.
using Findings = std::map<std::string, std::vector<Finding>>;

// What the rules carry from one round to the next. All of it may be lost.
struct Memory {
  struct Sighting {
    absl::Time first;
    absl::Time last;
  };
  struct Errand {
    bool running = false;
    absl::Time not_before = absl::InfinitePast();
    absl::Duration pause;
    absl::Time last_wanted;
    std::string error;
  };

  std::map<std::string, Sighting> sightings;
  std::map<std::string, Errand> errands;
  std::map<Holder, std::set<std::string>> served;  // The tasks that each holder was seen to serve.
  bool network_may_exist = true;

  // When Swarm last called the controller, unless it may have changed its leader since. A new
  // leader skips attaches and detaches until a create or delete has made it connect.
  std::optional<absl::Time> connected;

  // Since Swarm last called, this shim has created a sentinel; and Swarm has made it without a
  // call.
  bool sentinel_created = false;
  bool sentinel_unseen = false;
  // The volumes and nodes, by their CSI IDs, of the pending attaches that Swarm has asked for.
  std::set<std::pair<std::string, std::string>> attaches_asked;
  async::Signal look_again;
};

// One survey, and what the rules make of it. Every manager runs the rules, so that each can explain
// a volume, but only the leader's change anything.
class ReconcilePass {
 public:
  ReconcilePass(core::Steward& owner, Api& docker, Memory& kept,
                std::shared_ptr<const ClusterSnapshot> seen);

  // Whether every round for `duration` has asked about this key.
  bool Lasted(const std::string& key, absl::Duration duration);

  // Starts a change. One with the same key is not started again before it has ended and a later
  // look still calls for it, and then after ever longer pauses.
  void Repair(const std::string& key, core::Mode mode, const std::string& csi_id,
              const core::Why& why, async::Task<absl::Status> change);
  bool IsRepairing(const std::string& key) const;

  void Keep(const std::string& csi_id, core::Notice notice, bool stuck = true);
  // Something is on its way, and the next look should not wait for long.
  void Expect() { next_look = std::min(next_look, snapshot.asked + absl::Seconds(1)); }

  std::string NodeName(const std::string& node_id) const;

  // Forgets what this round did not ask about.
  void End();

  core::Steward& steward;
  Api& api;
  Memory& memory;
  const std::shared_ptr<const ClusterSnapshot> shared_snapshot;
  const ClusterSnapshot& snapshot = *shared_snapshot;
  Findings findings;
  absl::Time next_look = absl::InfiniteFuture();
};

// A call to the API, as a change that is made only if it is started.
async::Task<absl::Status> Ask(std::function<Api::Done()> call);

// Any update of a volume makes Swarm retry its calls at once, and run its scheduler.
async::Task<absl::Status> TouchVolume(Api& api, std::string id);

}  // namespace shim::swarm
