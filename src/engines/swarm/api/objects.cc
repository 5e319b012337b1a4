#include "engines/swarm/api/objects.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>

#include "core/model/places.h"
#include "core/model/unfinished.h"
#include "engines/swarm/api/answers.h"
#include "engines/swarm/api/specs.h"
#include "engines/swarm/api/steering.h"

namespace shim::swarm_api {
namespace {

using http::At;
using http::Items;
using http::Json;
using http::Text;

absl::Status Lacks(const std::string& what) {
  return absl::DataLossError("Docker's reply has " + what);
}

template <typename T>
T Choose(const std::string& word, std::initializer_list<std::pair<const char*, T>> words, T other) {
  for (const auto& [known, value] : words) {
    if (word == known) return value;
  }
  return other;
}

core::Topology TopologyOf(const Json& info) {
  core::Topology topology;
  for (const Json& place : Items(info, {"AccessibleTopology"}))
    topology.push_back(ContextOf(At(place, {"Segments"})));
  return topology;
}

swarm::Availability AvailabilityOf(const Json& volume) {
  using enum swarm::Availability;
  return Choose(Text(volume, {"ClusterVolume", "Spec", "Availability"}),
                {{"pause", kPause}, {"drain", kDrain}}, kActive);
}

swarm::Progress ProgressOf(const std::string& state) {
  using enum swarm::Progress;
  for (const char* word : {"complete", "shutdown", "failed", "rejected", "remove", "orphaned"}) {
    if (state == word) return kEnded;
  }
  for (const char* word : {"assigned", "accepted", "preparing", "ready", "starting"}) {
    if (state == word) return kAssigned;
  }
  return state == "new" || state == "allocated" || state == "pending" ? kWaiting : kRunning;
}

std::vector<swarm::Mount> MountsOf(const Json& task) {
  std::vector<swarm::Mount> mounts;
  for (const Json& mount : Items(task, {"Spec", "ContainerSpec", "Mounts"})) {
    if (Text(mount, {"Type"}) != "cluster") continue;
    mounts.push_back(
        {.source = Text(mount, {"Source"}), .writes = !http::Flag(mount, {"ReadOnly"})});
    for (const Json& given : Items(task, {"Volumes"})) {
      if (At(given, {"Target"}) == At(mount, {"Target"}))
        mounts.back().volume_id = Text(given, {"ID"});
    }
  }
  // A volume that it was given counts, whatever became of the mount.
  for (const Json& given : Items(task, {"Volumes"})) {
    const std::string id = Text(given, {"ID"});
    const auto same = [&id](const swarm::Mount& mount) { return mount.volume_id == id; };
    if (std::none_of(mounts.begin(), mounts.end(), same)) mounts.push_back({.volume_id = id});
  }
  return mounts;
}

std::vector<swarm::NamedMount> NamedMountsOf(const Json& task, const std::string& driver) {
  std::vector<swarm::NamedMount> mounts;
  for (const Json& mount : Items(task, {"Spec", "ContainerSpec", "Mounts"})) {
    const Json& config = At(mount, {"VolumeOptions", "DriverConfig"});
    if (Text(mount, {"Type"}) != "volume" || Tagged(Text(config, {"Name"})) != driver) continue;
    mounts.push_back({Text(mount, {"Source"}), !http::Flag(mount, {"ReadOnly"}),
                      ContextOf(At(config, {"Options"}))});
  }
  return mounts;
}

swarm::Sharing SharingOf(const std::string& word) {
  return swarm::SharingCalled(word).value_or(swarm::Sharing::kNone);
}

std::optional<swarm::NamedHolder> NamedHolderIn(const Json& labels) {
  if (Text(labels, {kRoleLabel}) != kNamedHolderRole || Text(labels, {kFormatLabel}) != kFormat)
    return std::nullopt;
  return swarm::NamedHolder{Text(labels, {kVolumeLabel}), Text(labels, {kNodeLabel}),
                            Text(labels, {kWriterLabel}) == "true",
                            SharingOf(Text(labels, {kSharingLabel})),
                            Text(labels, {kScopeLabel}) != "multi"};
}

}  // namespace

std::optional<absl::Time> TimeOf(const Json& text) {
  absl::Time time;
  if (!absl::ParseTime(absl::RFC3339_full, Text(text), &time, nullptr)) return std::nullopt;
  return time;
}

core::Context ContextOf(const Json& map) {
  core::Context context;
  for (const auto& [key, value] : http::Members(map)) context[key] = Text(value);
  return context;
}

std::string Tagged(const std::string& driver) {
  return driver.find(':', driver.rfind('/') + 1) == std::string::npos ? driver + ":latest" : driver;
}

std::string NodeAvailability(const Json& spec) {
  const std::string set = Text(spec, {"Availability"});
  return set == "pause" && !At(spec, {"Labels", kPausedLabel}).is_null() ? "active" : set;
}

Read<swarm::Node> ReadNode(const Json& node, const std::string& driver) {
  swarm::Node read = {.id = Text(node, {"ID"}),
                      .name = Text(node, {"Description", "Hostname"}),
                      .up = Text(node, {"Status", "State"}) != "down",
                      .manager = Text(node, {"Spec", "Role"}) == "manager",
                      .leader = http::Flag(node, {"ManagerStatus", "Leader"}),
                      .ready = Text(node, {"Status", "State"}) == "ready",
                      .active = Choose(NodeAvailability(At(node, {"Spec"})),
                                       {{"drain", false}, {"pause", false}}, true),
                      .version = http::Number(node, {"Version", "Index"})};
  read.paused_by_shim = !At(node, {"Spec", "Labels", kPausedLabel}).is_null();
  if (read.id.empty()) return Lacks("a node without an ID");
  if (read.name.empty()) read.name = read.id;
  for (const Json& plugin : Items(node, {"Description", "CSIInfo"})) {
    if (Tagged(Text(plugin, {"PluginName"})) == driver) read.csi_id = Text(plugin, {"NodeID"});
  }
  return read;
}

Read<swarm::Volume> ReadVolume(const Json& volume, const std::string& driver) {
  const Json& record = At(volume, {"ClusterVolume"});
  if (record.is_null()) return std::nullopt;
  swarm::Volume read = {
      .id = Text(record, {"ID"}),
      .name = Text(volume, {"Name"}),
      .group = Text(record, {"Spec", "Group"}),
      .csi_id = Text(record, {"Info", "VolumeID"}),
      .ours = Tagged(Text(volume, {"Driver"})) == driver,
      .untagged = Tagged(Text(volume, {"Driver"})) != Text(volume, {"Driver"}),
      .version = http::Number(record, {"Version", "Index"}),
      .updated = TimeOf(At(record, {"UpdatedAt"})).value_or(absl::UnixEpoch()),
      .single_node = Text(record, {"Spec", "AccessMode", "Scope"}) != "multi",
      .sharing = SharingOf(Text(record, {"Spec", "AccessMode", "Sharing"})),
      .availability = AvailabilityOf(volume),
      .context = ContextOf(At(record, {"Info", "VolumeContext"})),
      .topology = TopologyOf(At(record, {"Info"})),
      .capacity = http::Number(record, {"Info", "CapacityBytes"}),
      .block = !At(record, {"Spec", "AccessMode", "BlockVolume"}).is_null(),
      .options = ContextOf(At(volume, {"Options"})),
      .asked_size = http::Number(record, {"Spec", "CapacityRange", "RequiredBytes"}),
      .named = !At(volume, {"Labels", kNamedLabel}).is_null(),
      .replacement = !At(volume, {"Labels", kReplacementLabel}).is_null()};
  for (const Json& secret : Items(record, {"Spec", "Secrets"}))
    read.secrets[Text(secret, {"Key"})] = Text(secret, {"Secret"});
  const Json& statuses = At(record, {"PublishStatus"});
  if (read.id.empty() || read.name.empty() || !(statuses.is_null() || statuses.is_array())) {
    return Lacks("a cluster volume without an ID, a name or a list of nodes");
  }
  for (const Json& status : Items(statuses)) {
    using enum core::Claim::Phase;
    read.publications.push_back(
        {.node_id = Text(status, {"NodeID"}),
         .phase = Choose(Text(status, {"State"}),
                         {{"pending-publish", kAttaching},
                          {"pending-node-unpublish", kUnmounting},
                          {"pending-controller-unpublish", kDetaching}},
                         kInUse),
         .has_context = !http::Members(status, {"PublishContext"}).empty(),
         .declined = !At(status, {"PublishContext", core::kDeclinedKey}).is_null(),
         .granted = !At(status, {"PublishContext", core::kGrantKey}).is_null()});
    if (read.publications.back().node_id.empty()) return Lacks("a volume on a node without an ID");
  }
  return read;
}

Read<swarm::Task> ReadTask(const Json& task, const std::string& driver) {
  const std::string wish = Text(task, {"DesiredState"});
  swarm::Task read = {
      .id = Text(task, {"ID"}),
      .service_id = Text(task, {"ServiceID"}),
      .node_id = Text(task, {"NodeID"}),
      .slot = http::Number(task, {"Slot"}),
      .progress = ProgressOf(Text(task, {"Status", "State"})),
      // A job's tasks are meant to complete.
      .wanted = wish == "complete" || ProgressOf(wish) != swarm::Progress::kEnded,
      .holder = Text(task, {"Spec", "ContainerSpec", "Labels", kRoleLabel}) == "holder",
      .state = Text(task, {"Status", "State"}),
      .since = TimeOf(At(task, {"Status", "Timestamp"})),
      .mounts = MountsOf(task),
      .created = TimeOf(At(task, {"CreatedAt"})).value_or(absl::UnixEpoch()),
      .message = Text(task, {"Status", "Err"}),
      .version = http::Number(task, {"Version", "Index"}),
      .named = NamedMountsOf(task, driver),
      .named_holder = NamedHolderIn(At(task, {"Spec", "ContainerSpec", "Labels"})).has_value(),
      .fills = Text(task, {"Spec", "ContainerSpec", "Labels", kRoleLabel}) == core::kFillRole};
  if (read.message.empty()) read.message = Text(task, {"Status", "Message"});
  if (read.id.empty()) return Lacks("a task without an ID");
  if (read.mounts.empty() && read.named.empty()) return std::nullopt;
  return read;
}

Read<swarm::Service> ReadService(const Json& service, const std::string& driver) {
  const Json& mode = At(service, {"Spec", "Mode"});
  swarm::Service read = {
      .id = Text(service, {"ID"}),
      .name = Text(service, {"Spec", "Name"}),
      .global = !At(mode, {"Global"}).is_null() || !At(mode, {"GlobalJob"}).is_null(),
      .version = http::Number(service, {"Version", "Index"}),
      .job = !At(mode, {"ReplicatedJob"}).is_null() || !At(mode, {"GlobalJob"}).is_null(),
      .update_paused = Text(service, {"UpdateStatus", "State"}).ends_with("paused"),
      .steered_by = SteeredBy(service),
      .previous_specs = PreviousSpecsOf(service),
      .never_writes = Text(service, {"Spec", "Labels", swarm::kNeverWritesLabel}) == "true",
      .template_hash = std::hash<Json>()(At(service, {"Spec", "TaskTemplate"})),
      .replicas = http::Number(mode, {"Replicated", "Replicas"})};
  const Json& mounts = At(service, {"Spec", "TaskTemplate", "ContainerSpec", "Mounts"});
  if (absl::StrContains(http::Dump(mounts), ".Service.Labels"))
    read.labels = ContextOf(At(service, {"Spec", "Labels"}));
  if (read.id.empty()) return Lacks("a service without an ID");
  const Json& labels = At(service, {"Spec", "Labels"});
  if (Text(labels, {kDriverLabel}) != driver || Text(labels, {kFormatLabel}) != kFormat)
    return read;
  read.named_holder = NamedHolderIn(labels);
  read.nudge = Text(labels, {kRoleLabel}) == "nudge";
  if (Text(labels, {kRoleLabel}) == "holder") {
    read.holder = {Text(labels, {kVolumeLabel}), Text(labels, {kNodeLabel}),
                   Text(labels, {kWriterLabel}) == "true"};
  }
  if (Text(labels, {kRoleLabel}) == "query") {
    read.query = {Text(labels, {kNodeLabel}),
                  http::Number(mode, {"Replicated", "Replicas"}) > 0,
                  http::Number(service, {"Version", "Index"}),
                  DecodeAnswer(Text(labels, {kAnswerLabel})),
                  Text(labels, {kSurveyLabel}) == "true",
                  DecodeRequests(Text(service, {"Spec", "TaskTemplate", "ContainerSpec", "Labels",
                                                kRequestsLabel})),
                  read.id};
  }
  return read;
}

Read<swarm::Saved> ReadSaved(const Json& config, const std::string& driver) {
  const Json& labels = At(config, {"Spec", "Labels"});
  if (Text(labels, {kDriverLabel}) != driver || Text(labels, {kRoleLabel}) != "saved-record") {
    return std::nullopt;
  }
  swarm::Saved read = {.config_id = Text(config, {"ID"}), .name = Text(labels, {kVolumeLabel})};
  std::string data;
  if (Text(labels, {kFormatLabel}) != kFormat ||
      !absl::Base64Unescape(Text(config, {"Spec", "Data"}), &data)) {
    return read;
  }
  const Json volume = http::ParseJson(data).value_or(Json());
  const Json& info = At(volume, {"ClusterVolume", "Info"});
  read.volume_id = Text(volume, {"ClusterVolume", "ID"});
  read.availability = AvailabilityOf(volume);
  read.answer = {.id = Text(info, {"VolumeID"}),
                 .capacity = http::Number(info, {"CapacityBytes"}),
                 .context = ContextOf(At(info, {"VolumeContext"})),
                 .topology = TopologyOf(info)};
  read.whole = std::move(data);
  read.readable =
      !read.volume_id.empty() && !read.answer.id.empty() && Text(volume, {"Name"}) == read.name;
  return read;
}

Read<swarm::Container> ReadContainer(const Json& container, const std::string& driver) {
  const std::vector<std::string> names = http::Texts(container, {"Names"});
  const std::string id = Text(container, {"Id"});
  const std::string state = Text(container, {"State"});
  const bool ended = state == "exited" || state == "dead" || state == "removing";
  swarm::Container read = {.id = id,
                           .name = names.empty() ? id : names.front(),
                           .started = state != "created" && !ended};
  if (id.empty()) return Lacks("a container without an ID");
  if (read.name.starts_with('/')) read.name.erase(0, 1);
  // A cluster volume shows as a bind mount of the folder where it is published.
  for (const Json& mount : Items(container, {"Mounts"})) {
    if (Text(mount, {"Type"}) == "volume" && Text(mount, {"Driver"}) != "local") {
      read.named.push_back({.name = Text(mount, {"Name"}),
                            .writes = At(mount, {"RW"}) != false,
                            .driver = Tagged(Text(mount, {"Driver"}))});
    } else {
      read.volume_ids.push_back(swarm::VolumeAt(Text(mount, {"Source"})));
    }
  }
  std::erase(read.volume_ids, "");
  const Json& labels = At(container, {"Labels"});
  read.query = Text(labels, {kRoleLabel}) == "query" && Text(labels, {kDriverLabel}) == driver &&
               Text(labels, {kFormatLabel}) == kFormat;
  if (read.query) read.requests = DecodeRequests(Text(labels, {kRequestsLabel}));
  read.task_id = Text(labels, {"com.docker.swarm.task.id"});
  read.named_holder = NamedHolderIn(labels);
  read.holder = read.named_holder || Text(labels, {kRoleLabel}) == "holder";
  read.fills = Text(labels, {kRoleLabel}) == core::kFillRole;
  const bool matters = !read.volume_ids.empty() || !read.task_id.empty() || read.query;
  if (read.named.empty() && (ended || !matters)) return std::nullopt;
  return read;
}

absl::StatusOr<swarm::Self> ReadSelf(const Json& info, const std::string& driver) {
  const std::string state = Text(info, {"Swarm", "LocalNodeState"});
  if (state == "locked") return absl::UnavailableError("the swarm is locked");
  swarm::Self self = {.node_id = Text(info, {"Swarm", "NodeID"}),
                      .name = Text(info, {"Name"}),
                      .version = Text(info, {"ServerVersion"}),
                      .driver = driver,
                      .manager = http::Flag(info, {"Swarm", "ControlAvailable"})};
  if (self.node_id.empty() && state != "inactive") {
    return absl::UnavailableError("this node's place in the swarm is not settled");
  }
  for (const Json& manager : Items(info, {"Swarm", "RemoteManagers"})) {
    const std::string address = Text(manager, {"Addr"});
    self.managers.push_back(address.substr(0, address.rfind(':')));
  }
  return self;
}

}  // namespace shim::swarm_api
