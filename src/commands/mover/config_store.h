#pragma once

#include "commands/mover/store.h"
#include "engines/swarm/api/host_store.h"
#include "lib/docker/client.h"

namespace shim::mover {

// Each entry is a Swarm config, or with `host` an object of that shape in the host's file.
class ConfigStore final : public Store {
 public:
  ConfigStore(docker::Client docker, std::optional<swarm_api::HostStore> host)
      : docker_(std::move(docker)), host_(std::move(host)) {}

  absl::StatusOr<std::vector<Entry>> List(const std::string& driver) const override;
  absl::StatusOr<Entry> Read(const Key& key) const override;
  absl::Status Write(const Key& key, const Entry& entry) const override;
  absl::Status Remove(const Key& key, const Entry& entry) const override;

 private:
  absl::StatusOr<http::Json> Configs(const std::string& filter, const std::string& value) const;

  const docker::Client docker_;
  const std::optional<swarm_api::HostStore> host_;
};

}  // namespace shim::mover
