#include "verify/scratch_volume.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "base/status.h"
#include "base/text.h"
#include "cli/inventory.h"
#include "engines/swarm/api/specs.h"

namespace shim::verify {

using http::Json;

absl::StatusOr<Json> ScratchVolume::Inspect() const { return docker_.Get("/volumes/" + name_); }

api::Report ScratchVolume::ShimReport() const {
  const auto plugins =
      cli::TakeInventory(cli::StateDirs(std::nullopt).value_or(std::vector<std::string>()));
  if (!plugins.ok()) return {};
  const auto own = std::ranges::find(*plugins, options_.driver, &cli::Plugin::label);
  return own == plugins->end() ? api::Report() : own->report;
}

absl::Status ScratchVolume::Create() {
  Json spec = {
      {"AccessMode", {{"Scope", "single"}, {"Sharing", "none"}, {"MountVolume", Json::object()}}},
      {"Availability", "active"}};
  if (options_.bytes > 0) spec["CapacityRange"]["RequiredBytes"] = options_.bytes;
  for (const auto& [key, name] : options_.secrets) {
    const absl::StatusOr<Json> secret = docker_.Get("/secrets/" + http::Escape(name));
    // The message leaves the name out, in case the secret itself was given in its place.
    if (absl::IsNotFound(secret.status())) {
      return absl::NotFoundError("--secret " + key +
                                 " names no secret of the swarm: see docker secret ls");
    }
    RETURN_IF_ERROR(secret.status());
    spec["Secrets"].push_back({{"Key", key}, {"Secret", http::Text(*secret, {"ID"})}});
  }
  return docker_
      .Post("/volumes/create", {{"Name", name_},
                                {"Driver", options_.driver},
                                {"DriverOpts", options_.parameters},
                                {"Labels", swarm_api::Labels(options_.driver, "verify")},
                                {"ClusterVolumeSpec", spec}})
      .status();
}

absl::StatusOr<bool> ScratchVolume::IsCreated() {
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  const Json& info = http::At(volume, {"ClusterVolume", "Info"});
  csi_id_ = http::Text(info, {"VolumeID"});
  for (const Json& topology : http::Items(info, {"AccessibleTopology"})) {
    for (const auto& [key, value] : http::Members(topology, {"Segments"}))
      places_.insert(http::Text(value));
  }
  return !csi_id_.empty();
}

absl::Status ScratchVolume::StartTask(const std::string& action, const swarm::Node& node) {
  Json spec = swarm_api::TaskSpec(name_, options_.driver, "verify", node.id);
  spec["TaskTemplate"]["RestartPolicy"] = {{"Condition", "none"}};
  Json& container = spec["TaskTemplate"]["ContainerSpec"];
  container["Args"] = {"verify-task", action, "/volume/csi-shim-verify", name_};
  container["Mounts"] =
      Json::array({{{"Type", "cluster"}, {"Source", name_}, {"Target", "/volume"}}});
  // As root, since the volume's root folder may be anyone's.
  container.erase("User");
  container["CapabilityAdd"] = Json::array({"CAP_DAC_OVERRIDE"});
  ASSIGN_OR_RETURN(const Json made, docker_.Post("/services/create", spec));
  service_id_ = http::Text(made, {"ID"});
  return absl::OkStatus();
}

absl::StatusOr<bool> ScratchVolume::HasTaskEnded() const {
  ASSIGN_OR_RETURN(
      const Json tasks,
      docker_.Get("/tasks" +
                  http::Query({{"filters", docker::Filters({{"service", service_id_}})}})));
  for (const Json& task : http::Items(tasks)) {
    const std::string state = http::Text(task, {"Status", "State"});
    if (state == "complete") return true;
    if (state != "failed" && state != "rejected" && state != "shutdown") continue;
    const absl::StatusOr<http::Response> log =
        docker_.Send({.target = "/services/" + service_id_ + "/logs?stdout=1&tail=1"});
    std::string said(absl::StripAsciiWhitespace(log.ok() ? log->body : ""));
    if (said.empty()) said = http::Text(task, {"Status", "Err"});
    return absl::UnknownError(absl::StrCat("the task is ", state, ": ", said));
  }
  return false;
}

absl::Status ScratchVolume::RemoveTask() const {
  const absl::Status status = docker_.Delete("/services/" + name_);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<bool> ScratchVolume::IsReleased() const {
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  return http::Items(volume, {"ClusterVolume", "PublishStatus"}).empty();
}

absl::StatusOr<bool> ScratchVolume::IsDeleted() {
  RETURN_IF_ERROR(RemoveTask());
  const absl::StatusOr<Json> volume = Inspect();
  // While a shim replaces the record, the volume is missing for a moment and then comes back.
  const std::string label = absl::StrCat(swarm_api::kVolumeLabel, "=", name_);
  ASSIGN_OR_RETURN(
      const Json saved,
      docker_.Get("/configs" + http::Query({{"filters", docker::Filters({{"label", label}})}})));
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
  const api::Report report = ShimReport();
  const bool failed =
      std::ranges::find(report.failures(), name_, &api::Failure::name) != report.failures().end();
  const bool waits = std::ranges::any_of(report.waits(), [&](const api::Wait& wait) {
    return wait.volume() == name_ && !wait.error().empty();
  });
  if (failed || waits) RETURN_IF_ERROR(docker_.Delete(target + "?force=1"));
  return false;
}

std::string ScratchVolume::Obstacle(bool lasting) const {
  const api::Report report = ShimReport();
  for (const api::Wait& wait : report.waits()) {
    if (wait.volume() != name_ || (lasting && (!wait.stuck() || wait.error().empty()))) continue;
    if (!wait.error().empty()) return wait.error();
    return wait.engine_says().empty() ? wait.text()
                                      : wait.text() + " (Swarm says: " + wait.engine_says() + ")";
  }
  for (const api::Failure& failure : report.failures()) {
    if (!csi_id_.empty() && failure.volume_id() == csi_id_ && (failure.lasting() || !lasting))
      return failure.error();
  }
  for (const api::Volume& volume : report.volumes()) {
    if (!lasting && volume.name() == name_ && !volume.outlook().empty())
      return volume.outlook(0).text();
  }
  return "";
}

}  // namespace shim::verify
