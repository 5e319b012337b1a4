#include "commands/verify/host_volume.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>

#include "commands/verify/docker_trials.h"
#include "commands/verify/local_shim.h"
#include "core/model/driver_call.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/named/volumes.h"
#include "lib/base/status.h"

namespace shim::verify {
namespace {

using http::Json;

// Longer than the shim keeps any of Docker's calls waiting.
constexpr absl::Duration kCallTimeout = absl::Minutes(1);

// The plugin's work goes on, and the same request can be made again.
bool IsTooSlow(const absl::Status& status) {
  return absl::StrContains(status.message(), swarm::kStillAtWork);
}

}  // namespace

absl::StatusOr<swarm::Volume> HostVolume::Record() const {
  ASSIGN_OR_RETURN(const swarm::Cluster store, store_.Read());
  const auto found = std::ranges::find(*store.volumes, name(), &swarm::Volume::name);
  if (found == store.volumes->end()) return absl::NotFoundError("the shim has no record of it");
  return *found;
}

absl::StatusOr<std::vector<Node>> HostVolume::UsableNodes(const LeaveOut& /*leave_out*/) {
  RETURN_IF_ERROR(swarm_api::Session(docker_.endpoint(), options().driver).ProvideImage());
  return std::vector<Node>{{swarm::kHostId, shim_.node(), shim_.node_id()}};
}

absl::Status HostVolume::Create() {
  Json given = options().parameters;
  if (options().bytes > 0) given[core::kSizeOption] = std::to_string(options().bytes);
  const Json spec = {{"Name", name()}, {"Driver", options().driver}, {"DriverOpts", given}};
  return docker_.Post("/volumes/create", spec, kCallTimeout).status();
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

absl::Status HostVolume::StartTask(const Task& task, const Node& /*node*/) {
  holds_ = task.holds;
  const Json mount = {{"Type", "volume"}, {"Source", name()}, {"Target", kMountPoint}};
  const Json spec = {{"Image", swarm_api::kOwnImage},
                     {"Cmd", ArgumentsFor(task)},
                     {"Labels", swarm_api::Labels(options().driver, "verify")},
                     {"Tty", true},  // Its log is then plain text.
                     {"HostConfig",
                      {{"Mounts", Json::array({mount})},
                       {"NetworkMode", "none"},
                       {"ReadonlyRootfs", true},
                       {"CapDrop", {"ALL"}},
                       {"CapAdd", kTaskCapabilities},
                       {"LogConfig", {{"Type", "json-file"}}}}}};
  return docker_.Post("/containers/create" + http::Query({{"name", name()}}), spec).status();
}

absl::StatusOr<std::optional<Finding>> HostVolume::TaskFinding() {
  const std::string target = "/containers/" + name();
  ASSIGN_OR_RETURN(const Json container, docker_.Get(target + "/json"));
  const std::string state = http::Text(container, {"State", "Status"});
  if (state == "created") {
    const absl::Status started = docker_.Post(target + "/start", {}, kCallTimeout).status();
    if (!started.ok() && !IsTooSlow(started)) return absl::UnknownError(started.message());
    return std::nullopt;
  }
  if (state == "running") return holds_ ? std::optional(Finding::kNone) : std::nullopt;
  const int64_t status = http::Number(container, {"State", "ExitCode"});
  if (status == 0) return Finding::kNone;
  if (const std::optional<Finding> found = FindingOf(status)) return found;
  const auto log = docker_.Send({.target = target + "/logs?stdout=1&stderr=1&tail=1"});
  return absl::UnknownError(
      absl::StrCat("the container has failed: ",
                   absl::StripAsciiWhitespace(log.value_or(http::Response()).body)));
}

absl::Status HostVolume::RemoveTask() {
  return docker_.Remove("/containers/" + name() + "?force=1");
}

absl::StatusOr<bool> HostVolume::IsReleased() {
  ASSIGN_OR_RETURN(const swarm::Volume record, Record());
  return record.publications.empty();
}

absl::StatusOr<bool> HostVolume::IsDeleted() {
  RETURN_IF_ERROR(RemoveTask());
  const absl::Status removed = docker_.Delete("/volumes/" + name(), kCallTimeout);
  if (!absl::IsNotFound(removed) && !IsTooSlow(removed)) RETURN_IF_ERROR(removed);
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
