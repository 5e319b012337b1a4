#pragma once

#include <set>

#include "commands/tasks/docker_tasks.h"
#include "commands/verify/scratch_volume.h"

namespace shim::verify {

// A cluster volume. Its tasks are services that run this program's `verify-task`.
class SwarmVolume : public ScratchVolume {
 public:
  // `secrets` has a Swarm secret's name or ID for each key.
  SwarmVolume(VolumeOptions options, http::Endpoint docker,
              std::map<std::string, std::string> secrets)
      : ScratchVolume(std::move(options)),
        docker_(std::move(docker)),
        secrets_(std::move(secrets)) {}

  absl::StatusOr<std::vector<Node>> UsableNodes(const LeaveOut& leave_out) override;
  absl::Status Create() override;
  absl::StatusOr<bool> IsCreated() override;
  bool Reaches(const Node& node) const override;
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
  absl::StatusOr<http::Json> Inspect() const;
  bool IgnoresTopology() const;

  const docker::Client docker_;
  const tasks::SwarmTasks tasks_{docker_, options().driver};
  const std::map<std::string, std::string> secrets_;
  std::vector<Node> nodes_;
  std::string engine_id_;
  std::string csi_id_;
  bool holds_ = false;
  std::set<std::string> places_;  // The values of its topology's segments, unless that is ignored.
};

}  // namespace shim::verify
