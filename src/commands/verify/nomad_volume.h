#pragma once

#include <future>

#include "commands/tasks/nomad_tasks.h"
#include "commands/verify/scratch_volume.h"
#include "proxy/config/secrets.h"

namespace shim::verify {

struct NomadOptions {
  nomad_api::Access access;
  std::string image;
  config::VolumeSecrets secrets;
  std::map<std::string, std::string> source;  // For a copy: its "SnapshotID" or its "CloneID".
};

// A CSI volume in Nomad. Each of its tasks is a batch job.
class NomadVolume : public ScratchVolume {
 public:
  NomadVolume(VolumeOptions options, NomadOptions nomad);
  ~NomadVolume() override { patient_.Cancel(); }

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
  std::string RemovalCommand() const override;
  std::string Obstacle(bool lasting) const override;

 private:
  friend class NomadTrials;

  nomad_api::Call Scoped(nomad_api::Call call) const;
  nomad::VolumeName full_name() const { return {space_, name()}; }
  // Null if there is no such volume.
  absl::StatusOr<http::Json> Inspect() const;
  absl::Status CheckAccess() const;

  // Creates the volume, or grows it.
  nomad_api::Call CreateCall(int64_t least_bytes, int64_t most_bytes) const;
  // Nomad answers a create or a delete only when the plugin has, so a thread waits for that.
  void Ask(nomad_api::Call call);
  // True if no such call is open. The call's error is given once.
  absl::StatusOr<bool> IsAnswered();

  const NomadOptions nomad_;
  const std::string space_;
  const nomad_api::Session session_;
  const nomad_api::Session patient_;
  const tasks::NomadTasks tasks_{session_};

  http::Json plugin_;
  std::map<std::string, http::Json> nodes_;  // By ID.
  http::Json volume_;                        // As it was created.

  int jobs_ = 0;
  std::string job_;  // Empty while none is registered.
  absl::Time job_started_;
  absl::Time next_delete_ = absl::InfinitePast();
  std::string waits_for_;  // As of the last look.
  bool holds_ = false;
  bool deletes_ = false;  // A delete has been asked for, and its error is worth keeping.
  std::future<absl::StatusOr<http::Json>> answer_;
  http::Json reply_;  // To the last call that was answered.
};

}  // namespace shim::verify
