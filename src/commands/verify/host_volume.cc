#include "commands/verify/host_volume.h"

#include "commands/verify/docker_trials.h"
#include "commands/verify/local_shim.h"
#include "core/model/driver_call.h"
#include "lib/base/status.h"

namespace shim::verify {

using http::Json;

absl::StatusOr<swarm::Volume> HostVolume::Record() const {
  ASSIGN_OR_RETURN(const swarm::Cluster store, store_.Read());
  const auto found = std::ranges::find(*store.volumes, name(), &swarm::Volume::name);
  if (found == store.volumes->end()) return absl::NotFoundError("the shim has no record of it");
  return *found;
}

absl::StatusOr<std::vector<Node>> HostVolume::UsableNodes(const LeaveOut& /*leave_out*/) {
  return std::vector<Node>{{swarm::kHostId, shim_.node(), shim_.node_id()}};
}

absl::Status HostVolume::Create() {
  Json given = options().parameters;
  if (options().bytes > 0) given[core::kSizeOption] = std::to_string(options().bytes);
  const Json spec = {{"Name", name()}, {"Driver", options().driver}, {"DriverOpts", given}};
  return docker_.Post("/volumes/create", spec, tasks::kDriverTimeout).status();
}

absl::StatusOr<bool> HostVolume::IsCreated() {
  ASSIGN_OR_RETURN(const swarm::Volume record, Record());
  return !record.csi_id.empty();
}

absl::StatusOr<std::unique_ptr<Trials>> HostVolume::MakeTrials() {
  ASSIGN_OR_RETURN(const swarm::Volume record, Record());
  return DockerTrials(options(), record.id, [this](const VolumeOptions& like) {
    return std::make_unique<HostVolume>(like, docker_.endpoint(), shim_);
  });
}

absl::Status HostVolume::StartTask(const Task& task, const Node& node) {
  holds_ = task.holds;
  return tasks_.Start(SpecFor(task, options(), node));
}

absl::StatusOr<std::optional<Finding>> HostVolume::TaskFinding() {
  return FindingOfTask(tasks_, options(), holds_);
}

absl::Status HostVolume::RemoveTask() { return tasks_.Remove(name()).status(); }

absl::StatusOr<bool> HostVolume::IsReleased() {
  ASSIGN_OR_RETURN(const swarm::Volume record, Record());
  return record.publications.empty();
}

absl::StatusOr<bool> HostVolume::IsDeleted() {
  RETURN_IF_ERROR(RemoveTask());
  const absl::Status removed = docker_.Delete("/volumes/" + name(), tasks::kDriverTimeout);
  if (!absl::IsNotFound(removed) && !tasks::IsTooSlow(removed)) RETURN_IF_ERROR(removed);
  return absl::IsNotFound(Record().status());
}

absl::Status HostVolume::Forget() {
  ASSIGN_OR_RETURN(const swarm::Volume record, Record());
  RETURN_IF_ERROR(store_.Remove(record.id));
  return docker_.Remove("/volumes/" + name());
}

std::string HostVolume::Obstacle(bool lasting) const {
  return ShimObstacle("Docker", options(), Record().value_or(swarm::Volume()).csi_id, lasting);
}

}  // namespace shim::verify
