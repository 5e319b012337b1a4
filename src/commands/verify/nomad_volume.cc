#include "commands/verify/nomad_volume.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/disks/nomad_calls.h"
#include "commands/verify/local_shim.h"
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

}  // namespace

NomadVolume::NomadVolume(VolumeOptions options, NomadOptions nomad)
    : ScratchVolume(std::move(options)),
      nomad_(std::move(nomad)),
      space_(disks::NamespaceOf(nomad_.access)),
      session_(nomad_.access),
      patient_(disks::Patient(nomad_.access)) {}

Call NomadVolume::Scoped(Call call) const {
  call.query["namespace"] = space_;
  return call;
}

absl::StatusOr<Json> NomadVolume::Inspect() const {
  return session_.Get(Scoped(disks::ReadCall(full_name())), "volume not found");
}

absl::Status NomadVolume::CheckAccess() const {
  // A token that cannot watch a job could start one, but never clean up after it.
  RETURN_IF_ERROR(tasks_.OfJob(full_name().ToString(), "allocations").status());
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
                         if (!response.ok())
                           return disks::FitToShow(response.status(), nomad_.secrets);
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
  ASSIGN_OR_RETURN(plugin_, disks::ReadPlugin(session_, options().driver, Scoped({}).query));
  RETURN_IF_ERROR(CheckAccess());
  ASSIGN_OR_RETURN(const std::vector<Json> listed, tasks_.Nodes());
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
  return disks::CreateCall({full_name(), options().driver, options().parameters, least_bytes,
                            most_bytes, /*fs_type=*/"", nomad_.secrets, nomad_.source});
}

absl::Status NomadVolume::Create() {
  waits_for_ = "the plugin has not answered the create";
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
  job_ = absl::StrCat(name(), "-", ++jobs_, "@", space_);
  job_started_ = absl::Now();
  waits_for_.clear();
  tasks::Spec spec = {job_, "verify", node.id, {name()}, nomad_.image};
  spec.arguments = {"sh", "-c", Script(task, tasks::kMountPoint)};
  absl::Status status = tasks_.Start(spec);
  // After any other error, the job may exist.
  if (absl::IsPermissionDenied(status)) job_.clear();
  return status;
}

absl::StatusOr<std::optional<Finding>> NomadVolume::TaskFinding() {
  ASSIGN_OR_RETURN(tasks::State state, tasks_.Look(job_));
  waits_for_ = state.words = disks::WithoutSecrets(state.words, nomad_.secrets);
  if (state.phase == tasks::State::kUnplaced && absl::Now() - job_started_ > kBlockedTooLong)
    return absl::UnknownError(state.words);
  return FindingIn(state, holds_);
}

absl::Status NomadVolume::RemoveTask() {
  if (job_.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const bool gone, tasks_.Remove(job_));
  if (gone) job_.clear();
  return absl::OkStatus();
}

absl::StatusOr<bool> NomadVolume::IsReleased() {
  const std::string before = std::exchange(waits_for_, "the job has not stopped");
  RETURN_IF_ERROR(RemoveTask());
  if (!job_.empty()) return false;
  waits_for_ = "Nomad has not released the volume's claim";
  ASSIGN_OR_RETURN(const Json json, Inspect());
  if (!json.is_null()) {
    ASSIGN_OR_RETURN(const nomad::Volume volume, nomad_api::WholeVolume(json));
    if (volume.claimed) return false;
  }
  waits_for_ = deletes_ ? before : "";
  return true;
}

absl::StatusOr<bool> NomadVolume::IsDeleted() {
  ASSIGN_OR_RETURN(const bool answered, IsAnswered());
  if (!answered) return false;
  // Nomad has the plugin delete a volume before it looks whether that is in use.
  ASSIGN_OR_RETURN(const bool released, IsReleased());
  if (!released) return false;
  ASSIGN_OR_RETURN(const Json volume, Inspect());
  if (volume.is_null()) return true;
  if (absl::Now() < next_delete_) return false;
  next_delete_ = absl::Now() + kDeletePause;
  if (waits_for_.empty()) waits_for_ = "the plugin has not answered the delete";
  deletes_ = true;
  Ask(disks::DeleteCall(full_name()));
  return false;
}

absl::Status NomadVolume::Forget() {
  return session_.Send(Scoped(disks::DeregisterCall(full_name()))).status();
}

std::string NomadVolume::RemovalCommand() const {
  const std::string scope = " -namespace " + base::Quoted(space_) + " ";
  const std::string stop =
      job_.empty() ? "" : "nomad job stop -purge" + scope + tasks::SplitName(job_).id + "; ";
  return stop + "nomad volume delete" + scope + name();
}

std::string NomadVolume::Obstacle(bool lasting) const {
  const std::string known =
      ShimObstacle("Nomad", options(), http::Text(volume_, {"ExternalID"}), lasting);
  return known.empty() && !lasting ? waits_for_ : known;
}

}  // namespace shim::verify
