#include "commands/mover/nomad_platform.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/disks/nomad_calls.h"
#include "commands/mover/variable_store.h"
#include "commands/tasks/nomad_tasks.h"
#include "core/model/driver_call.h"
#include "engines/nomad/api/objects.h"
#include "lib/base/text.h"
#include "proxy/admin/messages.h"
#include "proxy/config/values.h"
#include "proxy/csi/scrub.h"

namespace shim::mover {
namespace {

using http::Json;
using nomad_api::Call;
using tasks::SplitName;

Snapshot Summary(const pb::NomadSnapshot& one) {
  using enum Snapshot::State;
  const bool failed = one.snapshot_id().empty() && !one.error().empty();
  return {.created = admin::TimeOf(one.created()),
          .name = one.name(),
          .volume = one.volume(),
          .source_id = one.volume_id(),
          .automatic = one.automatic(),
          .state = one.ready() ? kReady : (failed ? kFailed : kTaking),
          .csi_id = one.snapshot_id(),
          .size = static_cast<int64_t>(one.size_bytes()),
          .error = one.error(),
          .absent = one.absent()};
}

// Nomad passes gRPC's code on only in words. With any other error, the plugin may have taken it.
bool IsRefusal(const absl::Status& status) {
  constexpr std::array kRefusals = {
      "InvalidArgument", "Unimplemented",    "ResourceExhausted", "FailedPrecondition",
      "Unauthenticated", "PermissionDenied", "NotFound"};
  return absl::IsPermissionDenied(status) || std::ranges::any_of(kRefusals, [&](const char* code) {
           return absl::StrContains(status.message(), absl::StrCat("code = ", code));
         });
}

class NomadPlatform final : public Platform {
 public:
  NomadPlatform(const nomad_api::Access& access, SecretsOf secrets)
      : session_(access), patient_(disks::Patient(access)), secrets_(std::move(secrets)) {}

  const Store& store() const override { return store_; }
  const tasks::Tasks& tasks() const override { return tasks_; }
  void Cancel() const override {
    session_.Cancel();
    patient_.Cancel();
  }

  std::string FullName(const std::string& volume) const override {
    return SplitName(volume, disks::NamespaceOf(session_.access())).ToString();
  }

  absl::StatusOr<std::string> FindDriver(const std::string& driver) const override {
    ASSIGN_OR_RETURN(const Json plugin, disks::ReadPlugin(session_, driver));
    return http::Text(plugin, {"ID"});
  }

  absl::StatusOr<Volume> Find(const std::string& name) const override {
    ASSIGN_OR_RETURN(const Json json, Inspect(name));
    Volume volume = {
        .name = name,
        .driver = http::Text(json, {"PluginID"}),
        .csi_id = http::Text(json, {"ExternalID"}),
        .identity = absl::StrCat(http::Number(json, {"CreateIndex"}), " ",
                                 http::Number(json, {"CreateTime"}), " ", name),
        .block = true,
        .bound = std::ranges::any_of(http::Items(json, {"Topologies"}), &Json::is_object),
        .mount = {.volume = SplitName(name).id, .access_mode = http::Text(json, {"AccessMode"})}};
    for (const Json& one : http::Items(json, {"RequestedCapabilities"})) {
      if (http::Text(one, {"AttachmentMode"}) != "file-system") continue;
      // While it has claims, a new one must have their mode. Otherwise a writer's keeps others out.
      const std::string mode = http::Text(one, {"AccessMode"});
      if (http::Text(json, {"AccessMode"}).empty() &&
          (volume.block || mode == "single-node-writer"))
        volume.mount.access_mode = mode;
      volume.block = false;
    }
    volume.mount.claims_as_reader = volume.mount.access_mode.ends_with("reader-only");
    volume.has_many_writers = volume.mount.access_mode == "multi-node-multi-writer";
    for (const auto& [key, value] : http::Members(json, {"Parameters"}))
      volume.options[key] = http::Text(value);
    return volume;
  }

  absl::StatusOr<Node> FindNode(const std::string& name) const override {
    ASSIGN_OR_RETURN(const std::vector<Json> nodes, tasks_.Nodes());
    for (const Json& one : nodes) {
      Node node = {http::Text(one, {"ID"}), http::Text(one, {"Name"}),
                   http::Text(one, {"Address"})};
      if (node.id == name || (node.name == name && http::Text(one, {"Status"}) != "down"))
        return node;
    }
    return absl::NotFoundError("no node " + name + " is up: see nomad node status");
  }

  absl::Status Create(const NewVolume& volume) const override {
    absl::Status known = Inspect(volume.name).status();
    if (!absl::IsNotFound(known)) return known;
    disks::NewVolume spec = {SplitName(volume.name), volume.driver, volume.options};
    if (const auto size = spec.parameters.extract(core::kSizeOption)) {
      ASSIGN_OR_RETURN(spec.least_bytes, config::ParseSize(size.mapped()));
    }
    Json source;
    if (!volume.source.empty()) {
      ASSIGN_OR_RETURN(source, Inspect(volume.source));
      spec.least_bytes = http::Number(source, {"Capacity"});
      spec.fs_type = http::Text(source, {"MountOptions", "FSType"});
      spec.source = {{"CloneID", http::Text(source, {"ExternalID"})}};
    }
    if (!volume.snapshot.empty()) {
      ASSIGN_OR_RETURN(const auto taken, Load(store_, Named(volume.driver, volume.snapshot)));
      if (!taken) return absl::NotFoundError("its snapshot has been removed");
      spec.source = {{"SnapshotID", taken->snapshot_id()}};
    }
    spec.most_bytes = spec.least_bytes;
    spec.secrets = secrets_(http::Text(source, {"ExternalID"}), volume.source);
    return Ask(disks::CreateCall(spec), spec.secrets).status();
  }

  // Nomad has the plugin delete a volume before it looks whether that is in use.
  absl::StatusOr<bool> Delete(const std::string& name, bool /*failed*/) const override {
    const absl::StatusOr<Json> json = Inspect(name);
    if (absl::IsNotFound(json.status())) return true;
    RETURN_IF_ERROR(json.status());
    ASSIGN_OR_RETURN(const nomad::Volume volume, nomad_api::WholeVolume(*json));
    if (volume.claimed) return false;
    RETURN_IF_ERROR(Ask(disks::DeleteCall(volume.name), secrets_(volume.csi_id, name)).status());
    return true;
  }

  absl::StatusOr<std::vector<User>> UsersOf(const Volume& volume) const override {
    ASSIGN_OR_RETURN(const Json json, Inspect(volume.name));
    std::vector<User> users;
    for (const Json& one : http::Items(json, {"Allocations"})) {
      ASSIGN_OR_RETURN(const nomad::Allocation allocation, nomad_api::ListedAllocation(one));
      if (allocation.ended || allocation.job.id.starts_with(kOwnPrefix)) continue;
      const bool shares = http::Text(json, {"AccessMode"}).starts_with("multi-node");
      User& user = users.emplace_back(User{
          allocation.name, !shares || http::Members(json, {"WriteAllocs"}).contains(allocation.id),
          allocation.told_to_stop});
      pb::Workload& workload = user.workload;
      workload.set_id(allocation.job.id + "@" + allocation.job.space);
      workload.set_group(http::Text(one, {"TaskGroup"}));
      workload.set_name(allocation.job.id + "." + workload.group());
      ASSIGN_OR_RETURN(const std::optional<int64_t> count, CountOf(workload));
      workload.set_count(static_cast<int32_t>(count.value_or(0)));
    }
    return users;
  }

  absl::Status Stop(const pb::Workload& workload) const override { return Scale(workload, 0); }
  absl::Status Resume(const pb::Workload& workload) const override {
    return Scale(workload, workload.count());
  }

  absl::StatusOr<std::vector<Snapshot>> Snapshots(const std::string& driver) const override {
    ASSIGN_OR_RETURN(const std::vector<Entry> entries, store_.List(driver));
    std::vector<Snapshot> all;
    for (const pb::NomadSnapshot& one : AllOf<pb::NomadSnapshot>(entries)) {
      if (one.driver() == driver) all.push_back(Summary(one));
    }
    std::ranges::sort(all, {}, &Snapshot::created);
    return all;
  }

  absl::StatusOr<Snapshot> Take(const Volume& volume, const Snapshot& wanted) const override {
    pb::NomadSnapshot one = Named(volume.driver, wanted.name);
    ASSIGN_OR_RETURN(const std::optional<pb::NomadSnapshot> known, Load(store_, one));
    if (known) {
      one = *known;
    } else {
      one.set_volume(volume.name);
      one.set_volume_id(volume.csi_id);
      // No other cluster's snapshot has it, and no earlier one of the same name.
      one.set_name_in_storage(absl::StrCat("snapshot-", absl::Hex(absl::ToUnixNanos(absl::Now()))));
      one.mutable_options()->insert(wanted.options.begin(), wanted.options.end());
      one.set_automatic(wanted.automatic);
      *one.mutable_created() = admin::StampOf(absl::Now());
      RETURN_IF_ERROR(Put(store_, one));
    }
    if (!one.ready() && one.volume_id() == volume.csi_id) RETURN_IF_ERROR(AskFor(one));
    return Summary(one);
  }

  absl::StatusOr<bool> RemoveSnapshot(const std::string& driver, const std::string& name,
                                      bool force) const override {
    ASSIGN_OR_RETURN(std::optional<pb::NomadSnapshot> one, Load(store_, Named(driver, name)));
    if (!one) return true;
    // Only its ID can delete it, and the same call again gives that.
    if (one->snapshot_id().empty() && !one->absent() && !force) {
      RETURN_IF_ERROR(AskFor(*one));
      if (one->snapshot_id().empty() && !one->absent()) {
        return absl::UnknownError(
            absl::StrCat("the storage may have it as ", one->name_in_storage(),
                         ", and the plugin does not say: ", one->error(),
                         "; once you have looked: csi-shim snapshot rm ", name, " --force"));
      }
    }
    if (!one->snapshot_id().empty()) {
      const config::VolumeSecrets secrets = secrets_(one->volume_id(), one->volume());
      Call call = disks::DeleteSnapshotCall(driver, one->snapshot_id(), secrets);
      call.query["namespace"] = SplitName(one->volume()).space;
      RETURN_IF_ERROR(Ask(call, secrets).status());
    }
    RETURN_IF_ERROR(Erase(store_, *one));
    return true;
  }

 private:
  static pb::NomadSnapshot Named(const std::string& driver, const std::string& name) {
    pb::NomadSnapshot snapshot;
    snapshot.set_driver(driver);
    snapshot.set_name(name);
    return snapshot;
  }

  absl::StatusOr<Json> Inspect(const std::string& name) const {
    ASSIGN_OR_RETURN(Json json, session_.Get(disks::ReadCall(SplitName(name)), "volume not found"));
    if (!json.is_null()) return json;
    return absl::NotFoundError("there is no volume " + name + ": see nomad volume status");
  }

  // For a call that Nomad answers only when the plugin has. Its error is stored.
  absl::StatusOr<Json> Ask(const Call& call, const config::VolumeSecrets& secrets) const {
    const absl::StatusOr<http::Response> response = patient_.Send(call);
    if (response.ok()) return http::ParseJson(response->body).value_or(Json());
    return disks::FitToShow(response.status(), secrets);
  }

  // Stores the plugin's answer, which is also its word on whether the snapshot is ready.
  absl::Status AskFor(pb::NomadSnapshot& one) const {
    const Call call =
        disks::SnapshotCall(SplitName(one.volume()), one.driver(), one.name_in_storage(),
                            {one.options().begin(), one.options().end()});
    const absl::StatusOr<Json> answer = Ask(call, secrets_(one.volume_id(), one.volume()));
    if (absl::IsCancelled(answer.status())) return answer.status();
    one.set_absent(one.snapshot_id().empty() && one.error().empty() && IsRefusal(answer.status()));
    one.set_error(base::Utf8(base::Why(answer.status())));
    const Json reply = answer.value_or(Json());
    for (const Json& taken : http::Items(reply, {"Snapshots"})) {
      one.set_snapshot_id(http::Text(taken, {"ID"}));
      one.set_ready(http::Flag(taken, {"IsReady"}));
      one.set_size_bytes(static_cast<double>(http::Number(taken, {"SizeBytes"})));
    }
    return Put(store_, one);
  }

  static Call JobCall(const pb::Workload& workload, const std::string& below) {
    const nomad::VolumeName job = SplitName(workload.id());
    return {.what = "scale the job " + job.id,
            .right = "read-job and submit-job",
            .path = "/v1/job/" + http::Escape(job.id) + below,
            .query = {{"namespace", job.space}}};
  }

  // Nothing unless it is a group of a service that is meant to run.
  absl::StatusOr<std::optional<int64_t>> CountOf(const pb::Workload& workload) const {
    ASSIGN_OR_RETURN(const Json job, session_.Get(JobCall(workload, ""), "job not found"));
    if (http::Text(job, {"Type"}) != "service" || http::Flag(job, {"Stop"})) return std::nullopt;
    for (const Json& group : http::Items(job, {"TaskGroups"})) {
      if (http::Text(group, {"Name"}) == workload.group()) return http::Number(group, {"Count"});
    }
    return std::nullopt;
  }

  // Nomad would forget a job that is stopped for long.
  absl::Status Scale(const pb::Workload& workload, int count) const {
    ASSIGN_OR_RETURN(const std::optional<int64_t> now, CountOf(workload));
    if (!now || (*now == 0) == (count == 0)) return absl::OkStatus();
    Call call = JobCall(workload, "/scale");
    call.method = "PUT";
    call.body = http::Dump({{"Count", count},
                            {"Target", {{"Group", workload.group()}}},
                            {"Message", "for a backup by csi-shim"}});
    return session_.Send(call).status();
  }

  const nomad_api::Session session_;
  const nomad_api::Session patient_;
  const SecretsOf secrets_;
  const VariableStore store_{session_};
  const tasks::NomadTasks tasks_{session_};
};

}  // namespace

std::unique_ptr<Platform> MakeNomadPlatform(const nomad_api::Access& access, SecretsOf secrets) {
  if (!secrets) secrets = [](const auto&, const auto&) { return config::VolumeSecrets(); };
  return std::make_unique<NomadPlatform>(access, std::move(secrets));
}

}  // namespace shim::mover
