#include "commands/verify/swarm_volume.h"

#include <absl/strings/str_cat.h>

#include "commands/verify/docker_trials.h"
#include "commands/verify/local_shim.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "proxy/config/settings.h"

namespace shim::verify {

using http::Json;

absl::StatusOr<Json> SwarmVolume::Inspect() const { return docker_.Get("/volumes/" + name()); }

absl::StatusOr<std::vector<Node>> SwarmVolume::UsableNodes(const LeaveOut& leave_out) {
  const std::string& driver = options().driver;
  const absl::StatusOr<Json> listed = docker_.Get("/nodes");
  RETURN_IF_ERROR(base::Within("run this on a manager of a swarm", listed.status()));
  nodes_.clear();
  for (const Json& json : http::Items(*listed)) {
    ASSIGN_OR_RETURN(const std::optional<swarm::Node> node, swarm_api::ReadNode(json, driver));
    if (node->leader && node->csi_id.empty()) {
      return absl::FailedPreconditionError(
          "the leader, " + node->name + ", does not report the plugin " + driver +
          ": see docker plugin ls there; Swarm notices a new plugin within 20 s");
    }
    if (!node->up || !node->active) {
      leave_out(node->name, "it is down, paused or drained");
    } else if (node->csi_id.empty()) {
      leave_out(node->name, "it does not report the plugin");
    } else {
      nodes_.push_back({node->id, node->name, node->csi_id});
    }
  }
  return nodes_;
}

absl::Status SwarmVolume::Create() {
  Json spec = {
      {"AccessMode", {{"Scope", "single"}, {"Sharing", "none"}, {"MountVolume", Json::object()}}},
      {"Availability", "active"}};
  if (options().bytes > 0) spec["CapacityRange"]["RequiredBytes"] = options().bytes;
  for (const auto& [key, source] : secrets_) {
    const absl::StatusOr<Json> secret = docker_.Get("/secrets/" + http::Escape(source));
    // The message leaves the name out, in case the secret itself was given in its place.
    if (absl::IsNotFound(secret.status())) {
      return absl::NotFoundError("--secret " + key +
                                 " names no secret of the swarm: see docker secret ls");
    }
    RETURN_IF_ERROR(secret.status());
    spec["Secrets"].push_back({{"Key", key}, {"Secret", http::Text(*secret, {"ID"})}});
  }
  return docker_
      .Post("/volumes/create", {{"Name", name()},
                                {"Driver", options().driver},
                                {"DriverOpts", options().parameters},
                                {"Labels", swarm_api::Labels(options().driver, "verify")},
                                {"ClusterVolumeSpec", spec}})
      .status();
}

absl::StatusOr<bool> SwarmVolume::IsCreated() {
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  const Json& info = http::At(volume, {"ClusterVolume", "Info"});
  engine_id_ = http::Text(volume, {"ClusterVolume", "ID"});
  csi_id_ = http::Text(info, {"VolumeID"});
  if (csi_id_.empty()) return false;
  if (IgnoresTopology()) return true;
  for (const Json& topology : http::Items(info, {"AccessibleTopology"})) {
    for (const auto& [key, value] : http::Members(topology, {"Segments"}))
      places_.insert(http::Text(value));
  }
  return true;
}

bool SwarmVolume::IgnoresTopology() const {
  const api::Report report = ShimReport(options().driver);
  if (!report.shims().empty() && report.shims(0).running())
    return report.shims(0).ignores_topology();
  const Json plugin =
      docker_.Get("/plugins/" + http::Escape(options().driver) + "/json").value_or(Json());
  return std::ranges::count(http::Texts(plugin, {"Settings", "Env"}),
                            config::VariableOf("topology") + "=ignore") > 0;
}

// Swarm does not keep the nodes' topology, so only one that names nodes can be followed.
bool SwarmVolume::Reaches(const Node& node) const {
  const auto is_named = [this](const Node& one) {
    return places_.contains(one.csi_id) || places_.contains(one.name);
  };
  return is_named(node) || std::ranges::none_of(nodes_, is_named);
}

absl::StatusOr<std::unique_ptr<Trials>> SwarmVolume::MakeTrials() {
  return DockerTrials(options(), engine_id_, [this](const VolumeOptions& like) {
    return std::make_unique<SwarmVolume>(like, docker_.endpoint(), secrets_);
  });
}

absl::Status SwarmVolume::StartTask(const Task& task, const Node& node) {
  holds_ = task.holds;
  return tasks_.Start(SpecFor(task, options(), node));
}

absl::StatusOr<std::optional<Finding>> SwarmVolume::TaskFinding() {
  return FindingOfTask(tasks_, options(), holds_);
}

absl::Status SwarmVolume::RemoveTask() { return tasks_.Remove(name()).status(); }

absl::StatusOr<bool> SwarmVolume::IsReleased() {
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  return http::Items(volume, {"ClusterVolume", "PublishStatus"}).empty();
}

absl::StatusOr<bool> SwarmVolume::IsDeleted() {
  RETURN_IF_ERROR(RemoveTask());
  const absl::StatusOr<Json> volume = Inspect();
  // While a shim replaces the record, the volume is missing for a moment and then comes back.
  const std::string label = absl::StrCat(swarm_api::kVolumeLabel, "=", name());
  ASSIGN_OR_RETURN(const Json saved, docker_.Get("/configs" + docker::Where({{"label", label}})));
  if (!http::Items(saved).empty()) return false;
  if (absl::IsNotFound(volume.status())) return absl::IsNotFound(Inspect().status());
  RETURN_IF_ERROR(volume.status());

  csi_id_ = http::Text(*volume, {"ClusterVolume", "Info", "VolumeID"});
  const std::string target = "/volumes/" + http::Text(*volume, {"ClusterVolume", "ID"});
  if (!csi_id_.empty()) {
    docker_.Delete(target).IgnoreError();  // It is refused while the volume is in use.
    return false;
  }
  // Only force removes a volume that the plugin has not made. A create under way may yet make it.
  const api::Report report = ShimReport(options().driver);
  const bool failed =
      std::ranges::find(report.failures(), name(), &api::Failure::name) != report.failures().end();
  const bool waits = std::ranges::any_of(report.waits(), [&](const api::Wait& wait) {
    return wait.volume() == name() && !wait.error().empty();
  });
  if (failed || waits) RETURN_IF_ERROR(docker_.Delete(target + "?force=1"));
  return false;
}

// With force, Swarm does not call the plugin.
absl::Status SwarmVolume::Forget() { return docker_.Delete("/volumes/" + engine_id_ + "?force=1"); }

std::string SwarmVolume::Obstacle(bool lasting) const {
  return ShimObstacle("Swarm", options(), csi_id_, lasting);
}

}  // namespace shim::verify
