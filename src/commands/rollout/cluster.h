#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "commands/rollout/availability.h"
#include "engines/swarm/api/session.h"

namespace shim::rollout {

struct Node : swarm::Node {
  std::string architecture;  // As an image names it. Empty unless it runs Linux.
  std::string availability;
  std::string operators_availability;  // The one to give back.
  Moved moved;                         // For a swap that was cut short.
};

// How many tasks of each service run on each node. Jobs and the shim's own are left out.
using Running = std::map<std::string, std::map<std::string, int>>;

// The swarm during one rollout, as seen from a manager.
class Cluster {
 public:
  Cluster(const docker::Client& docker, std::string plugin, absl::Duration timeout,
          std::function<bool()> interrupted)
      : docker_(docker),
        plugin_(std::move(plugin)),
        timeout_(timeout),
        interrupted_(std::move(interrupted)),
        session_(docker.endpoint(), plugin_) {}

  const docker::Client& docker() const { return docker_; }
  const std::string& plugin() const { return plugin_; }

  absl::StatusOr<std::vector<Node>> Nodes() const;
  absl::StatusOr<Node> NodeWith(const std::string& id) const;
  absl::StatusOr<swarm::Cluster> Poll() { return session_.Poll(); }
  absl::StatusOr<Running> RunningTasks() const;
  // Ends Swarm's pause after a call on that volume has failed.
  absl::Status Touch(const swarm::Volume& volume) const {
    return session_.SetAvailability(volume, volume.availability);
  }

  // Refuses while another rollout is at work. One that shows no sign of life is taken over, and its
  // waits then fail with ABORTED.
  absl::Status Claim();
  // Removes the jobs, gives each node its availability back, and ends the claim.
  absl::Status Release();

  // See availability.h.
  absl::Status SetAvailability(const std::string& node_id, const std::string& availability) const;
  absl::Status SetSwapping(const std::string& node_id, const std::optional<Moved>& moved) const;
  absl::Status GiveBack(const std::string& node_id) const;
  absl::Status RemoveJobs() const;

  // Repeats `look` until it gives an empty text. Any other text says what is awaited. So does an
  // error that may pass, since Docker fails while its leader changes. ABORTED ends the wait.
  using Look = std::function<absl::StatusOr<std::string>()>;
  enum class Interrupts { kHeed, kIgnore };
  absl::Status Await(const Look& look, Interrupts interrupts = Interrupts::kHeed,
                     absl::Duration limit = absl::InfiniteDuration()) const;
  // The same for a change that may be repeated.
  absl::Status Retry(const std::function<absl::Status()>& change) const;

 private:
  absl::Status RefuseLiveClaim() const;
  absl::Status RenewClaim() const;
  // Whether there were any.
  absl::StatusOr<bool> RemoveServices(const std::string& role) const;
  absl::Status AwaitTasksEnded(const std::string& role) const;
  absl::Status UpdateNode(const std::string& id,
                          const std::function<void(http::Json& spec)>& edit) const;

  const docker::Client& docker_;
  const std::string plugin_;
  const absl::Duration timeout_;
  const std::function<bool()> interrupted_;
  swarm_api::Session session_;
  std::string claim_;  // The ID of a config.
  mutable absl::Time renewed_;
};

}  // namespace shim::rollout
