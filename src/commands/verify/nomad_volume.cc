#include "commands/verify/nomad_volume.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/time/clock.h>

#include "commands/verify/local_shim.h"
#include "commands/verify/nomad_job.h"
#include "commands/verify/nomad_trials.h"
#include "engines/nomad/api/objects.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::verify {
namespace {

using http::Json;
using nomad_api::Call;

// A job may be blocked for a moment while its node makes room.
constexpr absl::Duration kBlockedTooLong = absl::Seconds(10);
constexpr absl::Duration kDeletePause = absl::Seconds(2);

// Nomad goes on with a call whose caller has left, and its outcome would then be unknown.
nomad_api::Access Patient(nomad_api::Access access) {
  access.timeout = absl::Hours(1);
  return access;
}

std::string NamespaceOf(const nomad_api::Access& access) {
  return access.space.empty() || access.space == "*" ? "default" : access.space;
}

absl::Status FitToShow(const absl::Status& status, const csi::Hidden& hidden) {
  if (status.ok()) return status;
  if (!hidden.empty() && status.message().size() >= nomad_api::kMaxQuotedBytes) {
    return {status.code(),
            "Nomad's answer is left out, as it may be cut inside a secret: see csi-shim trace on "
            "the controller's host"};
  }
  // Nomad makes a list even of one error.
  return {status.code(),
          absl::StrReplaceAll(csi::Scrub(base::Why(status), hidden),
                              {{R"(1 error occurred:\n\t* )", ""}, {R"(\n\n)", ""}})};
}

}  // namespace

NomadVolume::NomadVolume(VolumeOptions options, NomadOptions nomad)
    : ScratchVolume(std::move(options)),
      nomad_(std::move(nomad)),
      space_(NamespaceOf(nomad_.access)),
      session_(nomad_.access),
      patient_(Patient(nomad_.access)) {
  if (nomad_.secrets.secrets) csi::HideSecrets(*nomad_.secrets.secrets, hidden_);
  if (nomad_.secrets.mount_flags) {
    for (const std::string& flag : *nomad_.secrets.mount_flags) csi::HideMountFlag(flag, hidden_);
  }
}

Call NomadVolume::Scoped(Call call) const {
  call.query["namespace"] = space_;
  if (!nomad_.region.empty()) call.query["region"] = nomad_.region;
  return call;
}

absl::StatusOr<std::vector<Json>> NomadVolume::List(Call call) const {
  const auto whole = [](const Json& item) -> absl::StatusOr<Json> { return item; };
  return session_.ListOf<Json>(Scoped(std::move(call)), whole);
}

absl::StatusOr<std::vector<Json>> NomadVolume::OfJob(const std::string& job,
                                                     const std::string& kind) const {
  return List({.what = "list " + kind,
               .right = "read-job in the namespace " + space_,
               .path = "/v1/job/" + job + "/" + kind});
}

absl::Status NomadVolume::StopJob(bool purge) const {
  const Call call = {.what = "stop the job",
                     .right = "submit-job",
                     .method = "DELETE",
                     .path = "/v1/job/" + job_,
                     .query = {{"purge", purge ? "true" : "false"}}};
  const absl::Status status = session_.Send(Scoped(call)).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<Json> NomadVolume::Inspect() const {
  return session_.Get(
      Scoped({.what = "read the volume", .right = "read-job", .path = "/v1/volume/csi/" + name()}),
      "volume not found");
}

absl::Status NomadVolume::CheckAccess() const {
  // A token that cannot watch a job could start one, but never clean up after it.
  RETURN_IF_ERROR(OfJob(name(), "allocations").status());
  // Nomad misses a namespace only after the plugin has made the volume, which is then lost.
  return session_
      .Get(Scoped({.what = "read the namespace " + space_,
                   .right = "any right in it",
                   .path = "/v1/namespace/" + http::Escape(space_)}))
      .status();
}

void NomadVolume::Ask(Call call) {
  answer_ = std::async(std::launch::async,
                       [this, call = Scoped(std::move(call))]() -> absl::StatusOr<Json> {
                         const absl::StatusOr<http::Response> response = patient_.Send(call);
                         if (!response.ok()) return FitToShow(response.status(), hidden_);
                         return http::ParseJson(response->body).value_or(Json());
                       });
}

absl::StatusOr<bool> NomadVolume::IsAnswered() {
  if (!answer_.valid()) return true;
  if (answer_.wait_for(std::chrono::seconds(0)) != std::future_status::ready) return false;
  const absl::StatusOr<Json> answer = answer_.get();
  waits_for_ = base::Why(answer.status());
  ASSIGN_OR_RETURN(reply_, answer);
  return true;
}

absl::StatusOr<std::vector<Node>> NomadVolume::UsableNodes(const LeaveOut& leave_out) {
  const std::string& driver = options().driver;
  const Call read = {.what = "read the plugin " + driver,
                     .right = "plugin:read",
                     .path = "/v1/plugin/csi/" + http::Escape(driver)};
  ASSIGN_OR_RETURN(plugin_, session_.Get(Scoped(read), "plugin not found"));
  if (plugin_.is_null())
    return absl::NotFoundError("Nomad has no plugin " + driver + ": see nomad plugin status");
  RETURN_IF_ERROR(CheckAccess());
  ASSIGN_OR_RETURN(const std::vector<Json> listed,
                   List({.what = "list nodes", .right = "node:read", .path = "/v1/nodes"}));
  std::vector<Node> usable;
  for (const Json& json : listed) {
    const Node node = {.id = http::Text(json, {"ID"}), .name = http::Text(json, {"Name"})};
    const Json& plugin = http::At(plugin_, {"Nodes", node.id});
    if (http::Text(json, {"Status"}) != "ready" ||
        http::Text(json, {"SchedulingEligibility"}) != "eligible") {
      leave_out(node.name, "it is down, ineligible or draining");
    } else if (plugin.is_null()) {
      leave_out(node.name, "it does not report the plugin");
    } else if (!http::Flag(plugin, {"Healthy"})) {
      leave_out(node.name, "the plugin is not healthy there");
    } else if (!http::Flag(json, {"Drivers", "docker", "Healthy"})) {
      leave_out(node.name, "it has no healthy docker driver");
    } else {
      nodes_[node.id] = json;
      usable.push_back(node);
    }
  }
  return usable;
}

Call NomadVolume::CreateCall(int64_t least_bytes, int64_t most_bytes) const {
  const Json capability = {{"AccessMode", kAccessMode}, {"AttachmentMode", kAttachmentMode}};
  Json volume = {{"ID", name()},
                 {"Name", name()},
                 {"Namespace", space_},
                 {"PluginID", options().driver},
                 {"Parameters", options().parameters},
                 {"RequestedCapacityMin", least_bytes},
                 {"RequestedCapacityMax", most_bytes},
                 // Without them, Nomad takes those of a volume in use for changed.
                 {"MountOptions", Json::object()},
                 {"RequestedCapabilities", Json::array({capability})}};
  if (nomad_.secrets.secrets) volume["Secrets"] = *nomad_.secrets.secrets;
  if (nomad_.secrets.mount_flags)
    volume["MountOptions"]["MountFlags"] = *nomad_.secrets.mount_flags;
  volume.update(Json(nomad_.source));
  return {.what = "create the volume",
          .right = kVolumeRights,
          .method = "PUT",
          .path = "/v1/volume/csi/" + name() + "/create",
          .body = http::Dump({{"Volumes", Json::array({volume})}})};
}

absl::Status NomadVolume::Create() {
  waits_for_ = "the plugin has not answered the create";
  // Older versions refuse a minimum without a maximum.
  Ask(CreateCall(options().bytes, options().bytes));
  return absl::OkStatus();
}

absl::StatusOr<bool> NomadVolume::IsCreated() {
  ASSIGN_OR_RETURN(const bool answered, IsAnswered());
  if (!answered) return false;
  ASSIGN_OR_RETURN(volume_, Inspect());
  return !volume_.is_null();
}

bool NomadVolume::Reaches(const Node& node) const {
  const Json& own =
      http::At(plugin_, {"Nodes", node.id, "NodeInfo", "AccessibleTopology", "Segments"});
  const auto matches = [&own](const auto& segment) {
    return http::At(own, {segment.first}) == segment.second;
  };
  bool bounded = false;
  for (const Json& topology : http::Items(volume_, {"Topologies"})) {
    if (topology.is_null()) continue;  // Some versions pad the list.
    if (std::ranges::all_of(http::Members(topology, {"Segments"}), matches)) return true;
    bounded = true;
  }
  return !bounded;
}

absl::StatusOr<std::unique_ptr<Trials>> NomadVolume::MakeTrials() {
  return std::make_unique<NomadTrials>(*this);
}

absl::Status NomadVolume::StartTask(const Task& task, const Node& node) {
  holds_ = task.holds;
  // A new ID each time, as older versions keep a purged job's allocations.
  job_ = absl::StrCat(name(), "-", ++jobs_);
  job_stopped_ = false;
  job_started_ = absl::Now();
  waits_for_.clear();
  Json job = JobSpec(job_, task, name(), nomad_.image, nodes_.at(node.id));
  job["Namespace"] = space_;
  const Call call = {.what = "run a job",
                     .right = "submit-job and csi-mount-volume",
                     .method = "PUT",
                     .path = "/v1/jobs",
                     .body = http::Dump({{"Job", job}})};
  absl::Status status = session_.Send(Scoped(call)).status();
  // After any other error, the job may exist.
  if (absl::IsPermissionDenied(status)) job_.clear();
  return status;
}

absl::StatusOr<std::optional<Finding>> NomadVolume::TaskFinding() {
  ASSIGN_OR_RETURN(const std::vector<Json> allocations, OfJob(job_, "allocations"));
  for (const Json& json : allocations) {
    ASSIGN_OR_RETURN(const nomad::Allocation allocation, nomad_api::ListedAllocation(json));
    // One that is stopped before its task has run is "complete" too.
    if (allocation.state == "complete" && !allocation.told_to_stop) return Finding::kNone;
    if (holds_ && allocation.state == "running") return Finding::kNone;
    if (const std::optional<Finding> found = FindingIn(json)) return found;
    const std::string words = csi::Scrub(AllocationWords(json), hidden_);
    waits_for_ =
        absl::StrCat("the allocation is ", allocation.state, words.empty() ? "" : ": ", words);
    if (allocation.ended) return absl::UnknownError(waits_for_);
  }
  if (!allocations.empty()) return std::nullopt;
  ASSIGN_OR_RETURN(const std::vector<Json> evaluations, OfJob(job_, "evaluations"));
  for (const Json& evaluation : evaluations) {
    const std::string failure = PlacementFailure(evaluation);
    if (failure.empty()) continue;
    if (absl::Now() - job_started_ > kBlockedTooLong) return absl::UnknownError(failure);
    waits_for_ = failure;
  }
  return std::nullopt;
}

// The purge comes later, because newer versions then forget the allocation while it still runs.
absl::Status NomadVolume::RemoveTask() {
  if (job_.empty() || job_stopped_) return absl::OkStatus();
  RETURN_IF_ERROR(StopJob(/*purge=*/false));
  job_stopped_ = true;
  return absl::OkStatus();
}

absl::StatusOr<bool> NomadVolume::IsReleased() {
  if (job_.empty()) return true;
  // In this order: an evaluation may yet make an allocation, and an allocation a claim.
  waits_for_ = "the job has not stopped";
  ASSIGN_OR_RETURN(const std::vector<Json> evaluations, OfJob(job_, "evaluations"));
  for (const Json& evaluation : evaluations) {
    if (http::Text(evaluation, {"Status"}) == "pending") return false;
  }
  ASSIGN_OR_RETURN(const std::vector<Json> allocations, OfJob(job_, "allocations"));
  for (const Json& json : allocations) {
    ASSIGN_OR_RETURN(const nomad::Allocation allocation, nomad_api::ListedAllocation(json));
    if (!allocation.ended) return false;
  }
  waits_for_ = "Nomad has not released the volume's claim";
  ASSIGN_OR_RETURN(const Json json, Inspect());
  if (!json.is_null()) {
    ASSIGN_OR_RETURN(const nomad::Volume volume, nomad_api::WholeVolume(json));
    if (volume.claimed) return false;
  }
  RETURN_IF_ERROR(StopJob(/*purge=*/true));
  job_.clear();
  waits_for_.clear();
  return true;
}

absl::StatusOr<bool> NomadVolume::IsDeleted() {
  ASSIGN_OR_RETURN(const bool answered, IsAnswered());
  if (!answered) return false;
  // Nomad has the plugin delete a volume before it looks whether that is in use.
  RETURN_IF_ERROR(RemoveTask());
  ASSIGN_OR_RETURN(const bool released, IsReleased());
  if (!released) return false;
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  if (volume.is_null()) return true;
  if (absl::Now() < next_delete_) return false;
  next_delete_ = absl::Now() + kDeletePause;
  if (waits_for_.empty()) waits_for_ = "the plugin has not answered the delete";
  Ask({.what = "delete the volume",
       .right = kVolumeRights,
       .method = "DELETE",
       .path = "/v1/volume/csi/" + name() + "/delete"});
  return false;
}

absl::Status NomadVolume::Forget() {
  return session_
      .Send(Scoped({.what = "deregister the volume",
                    .right = kVolumeRights,
                    .method = "DELETE",
                    .path = "/v1/volume/csi/" + name()}))
      .status();
}

std::string NomadVolume::RemovalCommand() const {
  const std::string scope = " -namespace " + base::Quoted(space_) + " ";
  const std::string stop = job_.empty() ? "" : "nomad job stop -purge" + scope + job_ + "; ";
  return stop + "nomad volume delete" + scope + name();
}

std::string NomadVolume::Obstacle(bool lasting) const {
  const std::string known =
      ShimObstacle("Nomad", options(), http::Text(volume_, {"ExternalID"}), lasting);
  return known.empty() && !lasting ? waits_for_ : known;
}

}  // namespace shim::verify
