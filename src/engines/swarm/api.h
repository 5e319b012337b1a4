#pragma once

#include <absl/status/statusor.h>

#include <set>
#include <variant>

#include "engines/swarm/named/spec.h"
#include "engines/swarm/state/cluster.h"
#include "lib/async/future.h"

namespace shim::swarm {

inline absl::Status NoApi() { return absl::UnavailableError("Docker's API does not answer"); }

struct NewHolder {
  Holder holder;
  std::string volume_name;
};

// A volume that the shim answers for itself. Storing it gives NOT_FOUND if a secret is gone.
struct Sentinel {
  SecretIds secrets;
};

// The cluster volume behind a named one.
struct NewRecord {
  std::string name;
  VolumeSpec spec;
  core::Segments preferred;  // Where its first user is.
};

// A service that no node can run.
struct Nudge {};

// What the shim keeps in a swarm. A whole Volume is only for a host without one.
using OwnObject = std::variant<NewHolder, Query, Sentinel, Nudge, Disk, VolumeSnapshot, Handover,
                               core::Failover, NewRecord, NamedHolder, ContainerClaim, Volume>;

// Of kVolume, only Swarm's record is removed: the plugin is not called. Swarm refuses
// kVolumeAndDisk while the volume is in use.
enum class Kind { kService, kConfig, kVolume, kVolumeAndDisk };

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
  // Waits for a minute at most, and says whether a query's container has started on this node.
  virtual Reply<bool> AwaitQuery() = 0;
  // Those that have not ended, and have mounts or belong to a task. A query counts only for that
  // driver.
  virtual Reply<std::vector<Container>> Containers(const std::string& driver) = 0;
  // Those that have that named volume, even if they have ended. The newest comes first.
  virtual Reply<std::vector<Container>> UsersOf(const std::string& name) = 0;
  // Starts it if it has a restart policy, and its last start failed with these words. It says
  // whether it did.
  virtual Reply<bool> StartAgain(const std::string& container_id, const std::string& words) = 0;
  // Never says no while a start is under way.
  virtual Reply<bool> Runs(const std::string& container_id) = 0;
  // Whether dockerd could give that path of its host to a container.
  virtual Reply<bool> FindsPath(const std::string& path) = 0;
  virtual Done Kill(const std::string& container_id) = 0;
  virtual Done ProvideImage() = 0;
  virtual Done AnswerInContainer(const std::string& container_id, const NodeAnswer& answer) = 0;

  // On a manager, after Identify.
  virtual Reply<Cluster> Poll() = 0;

  // Whether a global service or job mounts it, by its name or its group. Much quicker than Poll.
  virtual Reply<bool> HasGlobalUser(const Volume& volume) = 0;

  // A list can leave things out. These ask for one thing, and say NOT_FOUND only if Swarm does.
  virtual Reply<Volume> InspectVolume(const std::string& id) = 0;
  virtual Reply<Node> InspectNode(const std::string& id) = 0;
  virtual Reply<Task> InspectTask(const std::string& id) = 0;

  // Creates it, or updates it unless it has changed since it was read.
  virtual Done Store(const OwnObject& object) = 0;
  // OK if it is gone already.
  virtual Done Remove(Kind kind, const std::string& id) = 0;
  // Constrains a user's service against each of these nodes, or with none takes those constraints
  // off again. It fails if the service has changed since it was read.
  virtual Done Steer(const Service& service, const std::set<std::string>& avoided) = 0;
  // An update that changes nothing.
  virtual Done TouchNode(const std::string& id) = 0;
  // Pauses it with a label that says so, or undoes that. It fails if the node has changed since it
  // was read.
  virtual Done PauseNode(const Node& node, bool paused) = 0;

  // NOT_FOUND until the worker has answered in a format that this shim knows.
  virtual Reply<NodeAnswer> ReadAnswer(const std::string& service_id) = 0;
  // Fails if the volume has changed since `volume` was read.
  virtual Done SetAvailability(const Volume& volume, Availability availability) = 0;
  virtual Done Save(const std::string& volume_id) = 0;
  // Fails unless all that the record refers to still exists.
  virtual Done CheckRestorable(const Saved& saved) = 0;
  virtual Done Restore(const Saved& saved) = 0;
};

}  // namespace shim::swarm
