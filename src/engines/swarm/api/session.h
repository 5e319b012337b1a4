#pragma once

#include <chrono>
#include <set>

#include "absl/time/clock.h"
#include "engines/swarm/api.h"
#include "engines/swarm/api/host_store.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/state/cluster.h"
#include "lib/docker/client.h"

namespace shim::swarm_api {

// The calls of swarm::Api, blocking. Identify, HasEvents and Poll belong to one thread; the others
// may be called from any, and those for a manager only after Identify has succeeded.
class Session {
 public:
  // An empty `driver` is found out from the managed plugin that this process runs in.
  // With `host`, volumes, disks and snapshots are kept there, and not in a swarm.
  Session(absl::StatusOr<http::Endpoint> endpoint, std::string driver,
          std::optional<HostStore> host = std::nullopt);

  const absl::Status& address_trouble() const { return address_trouble_; }
  void Cancel() const { docker_.Cancel(); }

  absl::StatusOr<swarm::Self> Identify();
  absl::StatusOr<bool> HasEvents();
  absl::StatusOr<bool> AwaitQuery() const;
  absl::StatusOr<std::vector<swarm::Container>> Containers(const std::string& driver) const;
  absl::StatusOr<std::vector<swarm::Container>> UsersOf(const std::string& name) const;
  absl::StatusOr<bool> StartAgain(const std::string& container_id, const std::string& words) const;
  absl::StatusOr<bool> Runs(const std::string& container_id) const;
  absl::StatusOr<bool> FindsPath(const std::string& path) const;
  absl::Status Kill(const std::string& container_id) const;
  absl::Status ProvideImage() const;
  absl::Status AnswerInContainer(const std::string& container_id,
                                 const swarm::NodeAnswer& answer) const;
  absl::StatusOr<swarm::Cluster> Poll();
  // Reads again only the lists that are kept in configs.
  absl::StatusOr<swarm::Cluster> PollConfigs();

  absl::StatusOr<bool> HasGlobalUser(const swarm::Volume& volume) const;
  absl::StatusOr<swarm::Volume> InspectVolume(const std::string& id) const;
  absl::StatusOr<swarm::Node> InspectNode(const std::string& id) const;
  absl::StatusOr<swarm::Task> InspectTask(const std::string& id) const;

  // Those of Linux, which the managed plugin has on this node beyond Docker's defaults.
  absl::StatusOr<std::vector<std::string>> PluginCapabilities() const;

  absl::Status Store(const swarm::OwnObject& object) const;
  absl::Status Remove(swarm::Kind kind, const std::string& id) const;
  absl::Status Steer(const swarm::Service& service, const std::set<std::string>& avoided) const;
  absl::Status TouchNode(const std::string& id) const;
  absl::Status PauseNode(const swarm::Node& node, bool paused) const;
  absl::StatusOr<swarm::NodeAnswer> ReadAnswer(const std::string& service_id) const;
  absl::Status SetAvailability(const swarm::Volume& volume, swarm::Availability availability) const;

  absl::Status Save(const std::string& volume_id) const;
  absl::Status CheckRestorable(const swarm::Saved& saved) const;
  absl::Status Restore(const swarm::Saved& saved) const;

 private:
  template <typename T>
  using Reader = Read<T> (*)(const http::Json&, const std::string&);

  template <typename T>
  absl::Status Refresh(const std::string& target, Reader<T> read, swarm::Cluster::List<T>& list);
  template <typename T>
  absl::Status Parse(const std::string& body, Reader<T> read, swarm::Cluster::List<T>& list);
  template <typename T>
  absl::StatusOr<T> Inspect(const std::string& kind, const std::string& id, Reader<T> read) const;
  absl::StatusOr<std::vector<swarm::Container>> ListContainers(
      const std::multimap<std::string, std::string>& filters, const std::string& driver) const;
  absl::Status FindPlugin();
  absl::Status CreateRecord(swarm::NewRecord record) const;
  absl::StatusOr<http::Json> ReadWhole(const swarm::Service& service) const;
  absl::Status UpdateService(const swarm::Service& service, const http::Json& spec) const;
  absl::StatusOr<http::Json> LoadPreviousSpec(const std::string& name) const;
  absl::Status CheckSecrets(const http::Json& volume) const;

  const absl::Status address_trouble_;
  const docker::Client docker_;
  const std::optional<HostStore> host_;
  std::string driver_;            // Never changes once it is set.
  std::string published_folder_;  // Within Docker's root folder.

  std::optional<swarm::Self> self_;
  std::chrono::steady_clock::time_point identified_;
  absl::Time events_seen_ = absl::Now();
  swarm::Cluster cluster_;
  std::map<const void*, size_t>
      hashes_;  // Of the reply that each list in `cluster_` was read from.
};

}  // namespace shim::swarm_api
