#pragma once

#include "commands/tasks/docker_tasks.h"
#include "commands/verify/scratch_volume.h"

namespace shim::verify {

// A named volume on a Docker host without a swarm. Its tasks are containers.
class HostVolume : public ScratchVolume {
 public:
  // `shim` is the plugin's.
  HostVolume(VolumeOptions options, http::Endpoint docker, api::Shim shim)
      : ScratchVolume(std::move(options)), docker_(std::move(docker)), shim_(std::move(shim)) {}

  absl::StatusOr<std::vector<Node>> UsableNodes(const LeaveOut& leave_out) override;
  absl::Status Create() override;
  absl::StatusOr<bool> IsCreated() override;
  bool Reaches(const Node& /*node*/) const override { return true; }
  absl::StatusOr<std::unique_ptr<Trials>> MakeTrials() override;
  absl::Status StartTask(const Task& task, const Node& node) override;
  absl::StatusOr<std::optional<Finding>> TaskFinding() override;
  absl::Status RemoveTask() override;
  absl::StatusOr<bool> IsReleased() override;
  absl::StatusOr<bool> IsDeleted() override;
  absl::Status Forget() override;
  std::string RemovalCommand() const override { return "docker volume rm " + name(); }
  std::string Obstacle(bool lasting) const override;

 private:
  absl::StatusOr<swarm::Volume> Record() const;

  const docker::Client docker_;
  const tasks::HostTasks tasks_{docker_, options().driver};
  const api::Shim shim_;
  const swarm_api::HostStore store_{shim_.state_dir()};
  bool holds_ = false;
};

}  // namespace shim::verify
