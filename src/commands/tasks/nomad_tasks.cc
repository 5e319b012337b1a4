#include "commands/tasks/nomad_tasks.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/tasks/nomad_job.h"
#include "engines/nomad/api/objects.h"

namespace shim::tasks {
namespace {

using http::Json;
using nomad_api::Call;

constexpr absl::Duration kNodeNotices = absl::Milliseconds(1500);
constexpr int64_t kLastBytes = 8 << 10;
constexpr int64_t kAllBytes = 8 << 20;

std::string JobPath(const std::string& name) {
  return "/v1/job/" + http::Escape(SplitName(name).id);
}

Call VariableCall(const std::string& method, const std::string& name) {
  return {.what = "give the job its secrets",
          .right = "write and destroy on the Variables nomad/jobs/csi-shim-*",
          .method = method,
          .path = "/v1/var/" + VariableOf(SplitName(name).id)};
}

absl::StatusOr<State> StateOf(const Json& json) {
  ASSIGN_OR_RETURN(const nomad::Allocation allocation, nomad_api::ListedAllocation(json));
  const std::string words = AllocationWords(json);
  State state = {.phase = allocation.state == "running" ? State::kRunning : State::kStarting,
                 .words = absl::StrCat("the allocation is ", allocation.state,
                                       words.empty() ? "" : ": ", words),
                 .node_id = allocation.node_id};
  // One that is stopped before its task has run is "complete" too.
  state.exit_status = ExitStatusIn(json);
  if (state.exit_status || allocation.ended || allocation.state == "lost")
    state.phase = State::kEnded;
  state.rejected = allocation.state == "failed";
  for (const auto& [name, task] : http::Members(json, {"TaskStates"})) {
    for (const Json& event : http::Items(task, {"Events"}))
      state.rejected = state.rejected && http::Text(event, {"Type"}) != "Started";
  }
  return state;
}

}  // namespace

nomad::VolumeName SplitName(const std::string& name, const std::string& default_space) {
  const size_t at = name.rfind('@');
  if (at == std::string::npos) return {default_space, name};
  return {name.substr(at + 1), name.substr(0, at)};
}

Call NomadTasks::In(const std::string& name, Call call) const {
  call.query["namespace"] = SplitName(name).space;
  return call;
}

absl::StatusOr<std::vector<Json>> NomadTasks::List(const Call& call) const {
  return session_.ListOf<Json>(call, [](const Json& item) -> absl::StatusOr<Json> { return item; });
}

absl::StatusOr<std::vector<Json>> NomadTasks::Nodes() const {
  return List(In("", {.what = "list nodes", .right = "node:read", .path = "/v1/nodes"}));
}

absl::StatusOr<std::vector<Json>> NomadTasks::OfJob(const std::string& name,
                                                    const std::string& kind) const {
  return List(In(name, {.what = "list " + kind,
                        .right = "read-job in the namespace " + SplitName(name).space,
                        .path = JobPath(name) + "/" + kind}));
}

absl::StatusOr<Json> NomadTasks::ReadJob(const std::string& name) const {
  return session_.Get(In(name, {.what = "read a job", .right = "read-job", .path = JobPath(name)}),
                      "job not found");
}

absl::Status NomadTasks::StopJob(const std::string& name, bool purge) const {
  const Call call = {.what = "stop the job",
                     .right = "submit-job",
                     .method = "DELETE",
                     .path = JobPath(name),
                     .query = {{"purge", purge ? "true" : "false"}}};
  const absl::Status status = session_.Send(In(name, call)).status();
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<nomad::Items> NomadTasks::ValuesOf(const std::vector<std::string>& secrets) const {
  nomad::Items values;
  for (const std::string& text : secrets) {
    const Secret secret = ParseSecret(text);
    const Call read = {.what = "read a secret",
                       .right =
                           "read on its Variable, as backup.policy.hcl gives below "
                           "csi-shim-data/secrets/",
                       .path = "/v1/var/" + http::Escape(secret.name)};
    const absl::StatusOr<Json> variable = session_.Get(In("", read), "variable not found");
    if (!secret.name.empty()) RETURN_IF_ERROR(variable.status());
    const Json found = variable.value_or(Json());
    const Json::object_t& items = http::Members(found, {"Items"});
    if (secret.key.empty() ? items.empty() : !items.contains(secret.key))
      return NoSuchSecret(secret, "Variable with that item, in the default namespace");
    for (const auto& [key, value] : items) {
      if (!secret.key.empty() && key != secret.key) continue;
      RETURN_IF_ERROR(CheckKey(key));
      values[key] = http::Text(value);
    }
  }
  return values;
}

absl::StatusOr<std::vector<std::string>> NomadTasks::KeysOf(
    const std::vector<std::string>& secrets) const {
  ASSIGN_OR_RETURN(const nomad::Items values, ValuesOf(secrets));
  std::vector<std::string> keys;
  for (const auto& [key, value] : values) keys.push_back(key);
  return keys;
}

absl::Status NomadTasks::Start(const Spec& spec) const {
  ASSIGN_OR_RETURN(const Json existing, ReadJob(spec.name));
  if (!existing.is_null()) return absl::OkStatus();
  ASSIGN_OR_RETURN(nomad::Items values, ValuesOf(spec.secrets));
  std::vector<std::string> keys;
  for (const auto& [key, value] : values) keys.push_back(key);
  values.insert(spec.environment.begin(), spec.environment.end());
  if (!values.empty()) {
    Call write = VariableCall("PUT", spec.name);
    write.body = http::Dump({{"Items", values}});
    RETURN_IF_ERROR(session_.Send(In(spec.name, write)).status());
  }
  ASSIGN_OR_RETURN(const std::vector<Json> nodes, Nodes());
  const nomad::VolumeName name = SplitName(spec.name);
  Json job = JobSpec(name.id, spec, keys, nodes);
  job["Namespace"] = name.space;
  return session_
      .Send(In(spec.name, {.what = "run a job",
                           .right = "submit-job and csi-mount-volume",
                           .method = "PUT",
                           .path = "/v1/jobs",
                           .body = http::Dump({{"Job", job}})}))
      .status();
}

absl::StatusOr<State> NomadTasks::Look(const std::string& name) const {
  ASSIGN_OR_RETURN(const Json job, ReadJob(name));
  if (job.is_null()) return State();
  ASSIGN_OR_RETURN(const std::vector<Json> allocations, OfJob(name, "allocations"));
  // Nomad replaces one that it has lost, but the first is the one that counts.
  const auto age = [](const Json& one) { return http::Number(one, {"CreateIndex"}); };
  if (!allocations.empty()) return StateOf(std::ranges::min(allocations, {}, age));
  ASSIGN_OR_RETURN(const std::vector<Json> evaluations, OfJob(name, "evaluations"));
  for (const Json& evaluation : evaluations) {
    if (const std::string failure = PlacementFailure(evaluation); !failure.empty())
      return State{.phase = State::kUnplaced, .words = failure};
  }
  return State{.phase = State::kStarting};
}

absl::StatusOr<std::string> NomadTasks::Output(const std::string& name, bool whole) const {
  ASSIGN_OR_RETURN(const std::vector<Json> allocations, OfJob(name, "allocations"));
  if (allocations.empty()) return "";
  const auto age = [](const Json& one) { return http::Number(one, {"CreateIndex"}); };
  const std::string id = http::Text(std::ranges::min(allocations, {}, age), {"ID"});
  Call call = In(name, {.what = "read the task's output",
                        .right = "read-fs",
                        .path = "/v1/client/fs/stat/" + id,
                        .query = {{"path", absl::StrCat(kTaskName, kOutputFile)}},
                        .slow = true});
  const absl::StatusOr<Json> file = session_.Get(call);
  if (absl::IsNotFound(file.status())) return "";
  RETURN_IF_ERROR(file.status());
  const int64_t size = http::Number(*file, {"Size"});
  const int64_t length = std::min(size, whole ? kAllBytes : kLastBytes);
  if (length == 0) return "";
  call.path = "/v1/client/fs/readat/" + id;
  call.query["offset"] = absl::StrCat(size - length);
  call.query["limit"] = absl::StrCat(length);
  ASSIGN_OR_RETURN(const http::Response response, session_.Send(call));
  return response.body;
}

absl::StatusOr<bool> NomadTasks::HasReleased(const std::string& name, const Json& job) const {
  std::string id;
  for (const Json& group : http::Items(job, {"TaskGroups"}))
    id = http::Text(group, {"Volumes", "volume", "Source"});
  if (id.empty()) return true;
  const Call read = {
      .what = "read the volume", .right = "read-job", .path = "/v1/volume/csi/" + http::Escape(id)};
  ASSIGN_OR_RETURN(const Json volume, session_.Get(In(name, read), "volume not found"));
  const std::scoped_lock lock(mutex_);
  const absl::Time ended = ended_.try_emplace(name, absl::Now()).first->second;
  const auto is_own = [&](const Json& one) {
    return http::Text(one, {"JobID"}) == SplitName(name).id;
  };
  if (absl::Now() - ended < kNodeNotices ||
      std::ranges::any_of(http::Items(volume, {"Allocations"}), is_own)) {
    return false;
  }
  ended_.erase(name);
  return true;
}

// The purge comes last. Newer versions then forget the allocation, and its node's shim keeps the
// volume for ten minutes unless it has seen that allocation end.
absl::StatusOr<bool> NomadTasks::Remove(const std::string& name) const {
  ASSIGN_OR_RETURN(const Json job, ReadJob(name));
  if (!job.is_null()) {
    if (!http::Flag(job, {"Stop"})) RETURN_IF_ERROR(StopJob(name, /*purge=*/false));
    // In this order: an evaluation may yet make an allocation.
    ASSIGN_OR_RETURN(const std::vector<Json> evaluations, OfJob(name, "evaluations"));
    for (const Json& evaluation : evaluations) {
      if (http::Text(evaluation, {"Status"}) == "pending") return false;
    }
    ASSIGN_OR_RETURN(const std::vector<Json> allocations, OfJob(name, "allocations"));
    for (const Json& json : allocations) {
      ASSIGN_OR_RETURN(const nomad::Allocation allocation, nomad_api::ListedAllocation(json));
      if (!allocation.ended && allocation.state != "lost") return false;
    }
    ASSIGN_OR_RETURN(const bool released, HasReleased(name, job));
    if (!released) return false;
  }
  // A token without that right has written none.
  const absl::Status deleted = session_.Send(In(name, VariableCall("DELETE", name))).status();
  if (!absl::IsPermissionDenied(deleted)) RETURN_IF_ERROR(deleted);
  if (!job.is_null()) RETURN_IF_ERROR(StopJob(name, /*purge=*/true));
  return true;
}

}  // namespace shim::tasks
