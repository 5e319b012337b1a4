#pragma once

#include "engines/swarm/api.h"
#include "lib/http/json.h"

namespace shim::swarm_api {

// What Swarm's store would have, on a host without a swarm: its volumes, and the entries for their
// disks and snapshots. It is one file in the state folder, which the shim and the commands share.
class HostStore {
 public:
  explicit HostStore(const std::string& state_dir);

  // Without tasks, services or nodes.
  absl::StatusOr<swarm::Cluster> Read() const;
  // As swarm::Api has them.
  absl::Status Store(const swarm::OwnObject& object) const;
  absl::Status Remove(const std::string& id) const;

  // The same for any object in the shape of a Swarm config. An empty `id` creates it.
  absl::StatusOr<http::Json> Load() const;
  absl::Status Put(const http::Json& spec, const std::string& id, int64_t version) const;

 private:
  absl::Status Edit(const std::function<absl::Status(http::Json::array_t&)>& edit) const;

  std::string path_;
};

}  // namespace shim::swarm_api
