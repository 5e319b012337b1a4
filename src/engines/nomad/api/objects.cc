#include "engines/nomad/api/objects.h"

#include <absl/strings/str_join.h>

#include "engines/nomad/state/names.h"
#include "lib/base/status.h"

namespace shim::nomad_api {
namespace {

using http::At;
using http::Json;
using http::Number;
using http::Text;

// The name, and what Nomad works out by itself. Every other field is kept, known here or not.
constexpr std::array kNotInSpec = {"ID",
                                   "Namespace",
                                   "Secrets",
                                   "AccessMode",
                                   "AttachmentMode",
                                   "ReadAllocs",
                                   "WriteAllocs",
                                   "ReadClaims",
                                   "WriteClaims",
                                   "PastClaims",
                                   "Allocations",
                                   "Schedulable",
                                   "Provider",
                                   "ProviderVersion",
                                   "ControllerRequired",
                                   "ControllersHealthy",
                                   "ControllersExpected",
                                   "NodesHealthy",
                                   "NodesExpected",
                                   "ResourceExhausted",
                                   "CreateIndex",
                                   "ModifyIndex",
                                   "CreateTime",
                                   "ModifyTime"};

absl::Status Lacks(const std::string& field) {
  return absl::DataLossError("an object in the answer lacks " + field);
}

absl::Status RequireTexts(const Json& object, std::initializer_list<const char*> fields) {
  for (const char* field : fields) {
    if (Text(object, {field}).empty()) return Lacks(field);
  }
  return absl::OkStatus();
}

absl::Status RequireFields(const Json& object, std::initializer_list<const char*> fields) {
  for (const char* field : fields) {
    if (!object.contains(field)) return Lacks(field);
  }
  return absl::OkStatus();
}

const Json* Named(const Json::array_t& objects, const std::string& name) {
  for (const Json& object : objects) {
    if (Text(object, {"Name"}) == name) return &object;
  }
  return nullptr;
}

const Json* GroupOf(const Json& allocation) {
  return Named(http::Items(allocation, {"Job", "TaskGroups"}), Text(allocation, {"TaskGroup"}));
}

nomad::Job::Group RequestsOf(const Json& group) {
  nomad::Job::Group requests = {.count = Number(group, {"Count"})};
  for (const auto& [alias, request] : http::Members(group, {"Volumes"})) {
    if (Text(request, {"Type"}) != "csi") continue;
    (http::Flag(request, {"PerAlloc"}) ? requests.per_alloc : requests.sources)
        .push_back(Text(request, {"Source"}));
  }
  return requests;
}

// Nomad's probe also fails if the task has ended by itself, and then more time is no help.
std::optional<nomad::FailedStart> FailedStartOf(const Json& task, const Json& task_state) {
  const nomad::FailedStart slow = {
      absl::Nanoseconds(Number(task, {"CSIPluginConfig", "HealthTimeout"}))};
  std::optional<nomad::FailedStart> failure;
  bool killed = false;  // By Nomad, since it last started.
  for (const Json& event : http::Items(task_state, {"Events"})) {
    const std::string type = Text(event, {"Type"});
    if (type == "Plugin became healthy") failure.reset();
    if (type == "Started" || type == "Killing") killed = type == "Killing";
    if (Text(event, {"Message"}).find("CSI plugin failed probe") != std::string::npos) {
      failure = failure.value_or(slow);
      killed = true;
    } else if (type == "Terminated" && !killed) {
      failure = {slow.health_timeout, Number(event, {"ExitCode"}),
                 Text(event, {"Details", "oom_killed"}) == "true"};
    }
  }
  return failure;
}

absl::Status MustSupply(const nomad::VolumeName& name, const std::string& what) {
  return absl::FailedPreconditionError("Nomad does not show secrets and mount flags, so put " +
                                       what + " under [volumes.\"" + name.ToString() +
                                       "\"] in the shim's secrets-file");
}

}  // namespace

absl::StatusOr<nomad::Volume> ListedVolume(const Json& object) {
  RETURN_IF_ERROR(RequireTexts(object, {"ID", "Namespace", "PluginID"}));
  RETURN_IF_ERROR(RequireFields(object, {"ExternalID", "AccessMode", "ModifyIndex"}));
  nomad::Volume volume = {.name = {Text(object, {"Namespace"}), Text(object, {"ID"})},
                          .csi_id = Text(object, {"ExternalID"}),
                          .created = static_cast<uint64_t>(Number(object, {"CreateIndex"})),
                          .modified = static_cast<uint64_t>(Number(object, {"ModifyIndex"})),
                          .claimed = !Text(object, {"AccessMode"}).empty() ||
                                     Number(object, {"CurrentReaders"}) > 0 ||
                                     Number(object, {"CurrentWriters"}) > 0};
  const std::string mode = Text(object, {"AccessMode"});
  volume.single_node = mode.starts_with("single-node");
  volume.one_writer = volume.single_node || mode == "multi-node-single-writer";
  volume.plugin = Text(object, {"PluginID"});
  // Nomad gives a null in the list for a plugin that names none.
  volume.has_topology =
      std::ranges::any_of(http::Items(object, {"Topologies"}),
                          [](const Json& one) { return !http::At(one, {"Segments"}).empty(); });
  if (volume.csi_id.empty()) volume.csi_id = volume.name.id;
  return volume;
}

absl::StatusOr<nomad::Volume> WholeVolume(const Json& object) {
  ASSIGN_OR_RETURN(nomad::Volume volume, ListedVolume(object));
  RETURN_IF_ERROR(RequireFields(object, {"ReadAllocs", "WriteAllocs", "Allocations"}));
  std::map<std::string, nomad::Allocation> claims;
  for (const char* kind : {"ReadAllocs", "WriteAllocs"}) {
    for (const auto& [id, unused] : http::Members(object, {kind})) {
      claims[id] = {.id = id, .state = "collected", .ended = true};
    }
  }
  for (const Json& item : http::Items(object, {"Allocations"})) {
    ASSIGN_OR_RETURN(const nomad::Allocation allocation, ListedAllocation(item));
    claims[allocation.id] = allocation;
  }
  for (auto& [id, claim] : claims) volume.claims.push_back(std::move(claim));
  volume.claimed = !claims.empty();

  Json spec = object;
  for (const char* field : kNotInSpec) spec.erase(field);
  // An empty one stands for the name, which a rehearsal does not share.
  spec["ExternalID"] = volume.csi_id;
  volume.has_mount_flags = !http::Items(object, {"MountOptions", "MountFlags"}).empty();
  if (At(spec, {"MountOptions"}).is_object()) spec["MountOptions"].erase("MountFlags");
  volume.spec = http::Dump(spec);
  volume.created_as = Text(object, {"Name"});
  for (const char* field : {"Context", "Parameters"}) {
    for (const auto& [key, value] : http::Members(object, {field}))
      volume.options[key] = Text(value);
  }
  return volume;
}

absl::StatusOr<nomad::Node> NodeOf(const Json& object, const std::string& plugin) {
  using Status = nomad::Node::Status;
  RETURN_IF_ERROR(RequireTexts(object, {"ID", "Status"}));
  const std::string status = Text(object, {"Status"});
  return nomad::Node{.id = Text(object, {"ID"}),
                     .name = Text(object, {"Name"}),
                     .status = status == "ready"  ? Status::kReady
                               : status == "down" ? Status::kDown
                                                  : Status::kOther,
                     .modified = static_cast<uint64_t>(Number(object, {"ModifyIndex"})),
                     .version = Text(object, {"Attributes", "nomad.version"}),
                     // Nomad calls a drain complete once it has told the last allocation to stop.
                     .draining = http::Flag(object, {"Drain"}) ||
                                 (Text(object, {"SchedulingEligibility"}) == "ineligible" &&
                                  Text(object, {"LastDrain", "Status"}) == "complete"),
                     .csi_id = Text(object, {"CSINodePlugins", plugin, "NodeInfo", "ID"}),
                     .controller = http::Flag(object, {"CSIControllerPlugins", plugin, "Healthy"}),
                     .node_plugin = http::Flag(object, {"CSINodePlugins", plugin, "Healthy"})};
}

absl::StatusOr<nomad::Allocation> ListedAllocation(const Json& object) {
  RETURN_IF_ERROR(RequireTexts(object, {"ID", "NodeID", "ClientStatus", "DesiredStatus"}));
  nomad::Allocation allocation = {.id = Text(object, {"ID"}),
                                  .name = Text(object, {"Name"}),
                                  .job = {Text(object, {"Namespace"}), Text(object, {"JobID"})},
                                  .node_id = Text(object, {"NodeID"}),
                                  .state = Text(object, {"ClientStatus"}),
                                  .told_to_stop = Text(object, {"DesiredStatus"}) != "run"};
  allocation.ended =
      allocation.state == "complete" || allocation.state == "failed" || allocation.state == "lost";
  const int64_t since = Number(object, {allocation.ended ? "ModifyTime" : "CreateTime"});
  if (since > 0) allocation.since = absl::FromUnixNanos(since);
  return allocation;
}

absl::StatusOr<nomad::Allocation> WholeAllocation(const Json& object) {
  ASSIGN_OR_RETURN(nomad::Allocation allocation, ListedAllocation(object));
  const Json* group = GroupOf(object);
  if (group == nullptr && allocation.ended) return allocation;
  if (group == nullptr) return Lacks("its task group");
  const size_t bracket = allocation.name.rfind('[');
  const std::string suffix = bracket == std::string::npos ? "" : allocation.name.substr(bracket);
  const nomad::Job::Group requests = RequestsOf(*group);
  for (const std::string& id : requests.sources)
    allocation.asks_for.push_back({allocation.job.space, id});
  for (const std::string& id : requests.per_alloc)
    allocation.asks_for.push_back({allocation.job.space, id + suffix});
  for (const Json& task : http::Items(*group, {"Tasks"})) {
    const std::string plugin = Text(task, {"CSIPluginConfig", "ID"});
    const auto failure = FailedStartOf(task, At(object, {"TaskStates", Text(task, {"Name"})}));
    if (failure && !plugin.empty()) allocation.failed_plugins[plugin] = *failure;
  }
  return allocation;
}

absl::StatusOr<nomad::Job> JobOf(const Json& object) {
  RETURN_IF_ERROR(RequireFields(object, {"Stop", "TaskGroups"}));
  nomad::Job job = {.stopped = http::Flag(object, {"Stop"})};
  for (const Json& group : http::Items(object, {"TaskGroups"}))
    job.groups[Text(group, {"Name"})] = RequestsOf(group);
  return job;
}

absl::StatusOr<nomad::OwnTask> TaskIn(const Json& allocation, const std::string& task) {
  RETURN_IF_ERROR(RequireTexts(allocation, {"NodeID"}));
  const Json* group = GroupOf(allocation);
  const Json* own = group == nullptr ? nullptr : Named(http::Items(*group, {"Tasks"}), task);
  if (own == nullptr) return Lacks("this task");
  return nomad::OwnTask{Text(allocation, {"NodeID"}), Text(*own, {"CSIPluginConfig", "ID"}),
                        absl::Nanoseconds(Number(*own, {"KillTimeout"})),
                        nomad::RoleNamed(Text(*own, {"CSIPluginConfig", "Type"}))};
}

absl::StatusOr<nomad::Variable> VariableOf(const Json& object) {
  nomad::Variable variable = {.index = static_cast<uint64_t>(Number(object, {"ModifyIndex"})),
                              .path = Text(object, {"Path"})};
  if (variable.index == 0) return Lacks("ModifyIndex");
  for (const auto& [name, value] : http::Members(object, {"Items"})) {
    variable.items[name] = Text(value);
  }
  return variable;
}

absl::StatusOr<Json> Registration(const nomad::VolumeName& name, const std::string& spec,
                                  const nomad::Withheld& withheld,
                                  const config::VolumeSecrets& supplied) {
  ASSIGN_OR_RETURN(Json volume, http::ParseJson(spec));
  if (!volume.is_object()) return absl::DataLossError("the saved registration is no object");
  volume["ID"] = name.id;
  volume["Namespace"] = name.space;

  std::vector<std::string> missing;
  auto secrets = supplied.secrets.value_or(std::map<std::string, std::string>());
  if (withheld.secret_names) {
    // The file may hold more, for the calls of all volumes.
    std::map<std::string, std::string> own;
    for (const std::string& secret : *withheld.secret_names) {
      if (!own.insert(secrets.extract(secret)).inserted) missing.push_back("the secret " + secret);
    }
    secrets = std::move(own);
  } else if (!supplied.secrets) {
    missing.emplace_back("its secrets (secrets = {} if it has none)");
  }
  volume["Secrets"] = secrets;

  if (withheld.mount_flags) {
    if (!At(volume, {"MountOptions"}).is_object()) volume["MountOptions"] = Json::object();
    if (supplied.mount_flags && !supplied.mount_flags->empty()) {
      volume["MountOptions"]["MountFlags"] = *supplied.mount_flags;
    } else {
      missing.emplace_back("its mount-flags");
    }
  }
  if (!missing.empty()) return MustSupply(withheld.volume, absl::StrJoin(missing, " and "));
  return volume;
}

Json Sentinel(const nomad::VolumeName& name, const std::string& plugin) {
  const Json capability = {{"AccessMode", "single-node-reader-only"},
                           {"AttachmentMode", "file-system"}};
  return {{"ID", name.id},      {"Namespace", name.space},
          {"Name", name.id},    {"ExternalID", nomad::kWakeVolume},
          {"PluginID", plugin}, {"RequestedCapabilities", Json::array({capability})}};
}

}  // namespace shim::nomad_api
