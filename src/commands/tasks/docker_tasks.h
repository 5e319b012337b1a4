#pragma once

#include "commands/tasks/task.h"
#include "lib/docker/client.h"

namespace shim::tasks {

// Each is a service, and its volume is a cluster volume. It is no job, because Swarm has run those
// over and over after a change of leader.
class SwarmTasks final : public Tasks {
 public:
  SwarmTasks(docker::Client docker, std::string driver)
      : docker_(std::move(docker)), driver_(std::move(driver)) {}

  absl::StatusOr<std::vector<std::string>> KeysOf(
      const std::vector<std::string>& secrets) const override;
  absl::Status Start(const Spec& spec) const override;
  absl::StatusOr<State> Look(const std::string& name) const override;
  absl::StatusOr<std::string> Output(const std::string& name, bool whole) const override;
  absl::StatusOr<bool> Remove(const std::string& name) const override;

 private:
  absl::StatusOr<http::Json> ReferencesTo(const std::vector<std::string>& secrets) const;

  const docker::Client docker_;
  const std::string driver_;
};

// On a host without a swarm, each is a container with a named volume. A secret is a host's file.
class HostTasks final : public Tasks {
 public:
  HostTasks(docker::Client docker, std::string driver)
      : docker_(std::move(docker)), driver_(std::move(driver)) {}

  absl::StatusOr<std::vector<std::string>> KeysOf(
      const std::vector<std::string>& secrets) const override;
  absl::Status Start(const Spec& spec) const override;
  absl::StatusOr<State> Look(const std::string& name) const override;
  absl::StatusOr<std::string> Output(const std::string& name, bool whole) const override;
  absl::StatusOr<bool> Remove(const std::string& name) const override;

 private:
  absl::Status Provide(const std::string& image) const;

  const docker::Client docker_;
  const std::string driver_;
};

// Longer than the shim keeps any of Docker's calls waiting.
inline constexpr absl::Duration kDriverTimeout = absl::Minutes(1);
// Whether such a call has failed only because the plugin's work goes on. It can be made again.
bool IsTooSlow(const absl::Status& status);

}  // namespace shim::tasks
