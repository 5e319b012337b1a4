#pragma once

#include <absl/status/statusor.h>

#include <set>

#include "engines/swarm/state/cluster.h"
#include "lib/async/future.h"

namespace shim::swarm {

inline absl::Status NoApi() { return absl::UnavailableError("Docker's API does not answer"); }

// The Docker API of this node. Every call resolves in bounded time, and a change that could not be
// sent within seconds is not sent at all.
class Api {
 public:
  template <typename T>
  using Reply = async::Future<absl::StatusOr<T>>;
  using Done = async::Future<absl::Status>;

  virtual ~Api() = default;

  // On any node.
  virtual Reply<Self> Identify() = 0;
  // Whether, since this was last called, a service, node or config has changed, or an image or
  // container on this node. Tasks and volumes make no events.
  virtual Reply<bool> HasEvents() = 0;
  // Those that have not ended, and have mounts or answer a query for that driver.
  virtual Reply<std::vector<Container>> Containers(const std::string& driver) = 0;
  // Never says no while a start is under way.
  virtual Reply<bool> Runs(const std::string& container_id) = 0;
  virtual Done ProvideHolderImage() = 0;
  virtual Done AnswerInContainer(const std::string& container_id, const NodeAnswer& answer) = 0;

  // On a manager, after Identify.
  virtual Reply<Cluster> Poll() = 0;

  // Whether a global service or job mounts it, by its name or its group. Much quicker than Poll.
  virtual Reply<bool> HasGlobalUser(const Volume& volume) = 0;

  // A list can leave things out. These ask for one thing, and say NOT_FOUND only if Swarm does.
  virtual Reply<Volume> InspectVolume(const std::string& id) = 0;
  virtual Reply<Node> InspectNode(const std::string& id) = 0;
  virtual Reply<Task> InspectTask(const std::string& id) = 0;

  virtual Done CreateHolder(const Holder& holder, const std::string& volume_name) = 0;
  virtual Done RemoveHolderNetwork() = 0;
  // A service that no node can run. Gives its ID.
  virtual Reply<std::string> CreateNudge() = 0;
  virtual Done RemoveService(const std::string& id) = 0;

  // Adds a constraint against each of these nodes to a user's service, or takes those off again.
  // Both fail if it has changed since `service` was read.
  virtual Done Steer(const Service& service, const std::set<std::string>& avoided) = 0;
  virtual Done Unsteer(const Service& service) = 0;

  virtual Done CreateSentinel() = 0;
  // NOT_FOUND if one of the secrets is gone.
  virtual Done CreateSentinelWith(const std::string& name, const SecretIds& secrets) = 0;
  // An update that changes nothing.
  virtual Done TouchNode(const std::string& id) = 0;

  virtual Done CreateQuery(const Query& query) = 0;
  virtual Done AnswerInLabel(const Service& query, const NodeAnswer& answer) = 0;
  // NOT_FOUND until the worker has answered. Empty if it has no shim that could.
  virtual Reply<NodeAnswer> ReadAnswer(const std::string& service_id) = 0;
  // Fails if the volume has changed since `volume` was read.
  virtual Done SetAvailability(const Volume& volume, Availability availability) = 0;
  // Swarm's record only: the plugin is not called.
  virtual Done RemoveRecord(const std::string& id) = 0;

  virtual Done Save(const std::string& volume_id) = 0;
  // Fails unless all that the record refers to still exists.
  virtual Done CheckRestorable(const Saved& saved) = 0;
  virtual Done Restore(const Saved& saved) = 0;

  // These create it, or fail if it has changed since it was read.
  virtual Done StoreDisk(const Disk& disk) = 0;
  virtual Done StoreSnapshot(const VolumeSnapshot& snapshot) = 0;
  virtual Done RemoveConfig(const std::string& id) = 0;
};

}  // namespace shim::swarm
