#include "engines/swarm/api/specs.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <zlib.h>

#include "engines/swarm/api/answers.h"
#include "engines/swarm/api/objects.h"

namespace shim::swarm_api {
namespace {

using http::Json;
using swarm::ScopeWord;
using swarm::SharingWord;

Json Service(const std::string& name, const Json& labels, const std::string& node_id) {
  constexpr int64_t kSecond = 1'000'000'000;
  const Json container = {{"Image", kOwnImage},        {"Args", {"hold"}},
                          {"Labels", labels},          {"User", "65534:65534"},
                          {"ReadOnly", true},          {"CapabilityDrop", {"ALL"}},
                          {"StopGracePeriod", kSecond}};
  return {{"Name", name},
          {"Labels", labels},
          {"Mode", {{"Replicated", {{"Replicas", 1}}}}},
          {"TaskTemplate",
           {{"ContainerSpec", container},
            {"Placement", {{"Constraints", {"node.id==" + node_id}}}},
            {"RestartPolicy", {{"Condition", "any"}, {"Delay", kSecond}}},
            {"LogDriver", {{"Name", "none"}}}}}};
}

Json Holder(const std::string& name, Json labels, const std::string& volume_name,
            const std::string& node_id, bool writer) {
  labels[kNodeLabel] = node_id;
  labels[kWriterLabel] = writer ? "true" : "false";
  Json spec = Service(name, labels, node_id);
  const Json mount = {
      {"Type", "cluster"}, {"Source", volume_name}, {"Target", "/volume"}, {"ReadOnly", !writer}};
  spec["TaskTemplate"]["ContainerSpec"]["Mounts"] = Json::array({mount});
  return spec;
}

}  // namespace

std::string Mark(const std::string& text) {
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(text.data()), text.size());
  return absl::StrCat(absl::Hex(sum, absl::kZeroPad8));
}

Json Labels(const std::string& driver, const std::string& role) {
  return {{kRoleLabel, role}, {kDriverLabel, driver}, {kFormatLabel, kFormat}};
}

Json TaskSpec(const std::string& name, const std::string& driver, const std::string& role,
              const std::string& node_id) {
  Json labels = Labels(driver, role);
  labels[kNodeLabel] = node_id;
  Json spec = Service(name, labels, node_id);
  Json& task = spec["TaskTemplate"];
  task["ContainerSpec"]["TTY"] = true;  // Its log is then plain text.
  task["LogDriver"] = {{"Name", "json-file"}, {"Options", {{"max-size", "1m"}, {"max-file", "2"}}}};
  return spec;
}

Json QuerySpec(const std::string& driver, const swarm::Query& query) {
  Json spec = TaskSpec(absl::StrCat("csi-shim-query-", Mark(driver), "-", query.node_id), driver,
                       "query", query.node_id);
  spec["Mode"]["Replicated"]["Replicas"] = query.by_task ? 1 : 0;
  Json& container = spec["TaskTemplate"]["ContainerSpec"];
  container["Args"] = {"hold", "--print", absl::StrCat("/", kAnswerFile)};
  container["ReadOnly"] = false;  // Docker would not copy the answer in.
  if (query.survey) spec["Labels"][kSurveyLabel] = "true";
  // There a worker can read it too.
  container["Labels"][kRequestsLabel] = EncodeRequests(query.requests);
  if (query.answer) spec["Labels"][kAnswerLabel] = EncodeAnswer(*query.answer);
  return spec;
}

Json HolderSpec(const std::string& driver, const swarm::Holder& holder,
                const std::string& volume_name) {
  Json labels = Labels(driver, "holder");
  labels[kVolumeLabel] = holder.volume_id;
  return Holder(absl::StrCat(holder.writer ? "csi-shim-writer-" : "csi-shim-holder-",
                             holder.volume_id.substr(0, 16), "-", holder.node_id.substr(0, 16)),
                labels, volume_name, holder.node_id, holder.writer);
}

Json HolderSpec(const std::string& driver, const swarm::NamedHolder& holder) {
  Json labels = Labels(driver, kNamedHolderRole);
  labels[kVolumeLabel] = holder.volume;
  labels[kSharingLabel] = SharingWord(holder.sharing);
  labels[kScopeLabel] = ScopeWord(holder.single_node);
  std::string shown = holder.volume.substr(0, 24);
  std::ranges::replace_if(shown, std::not_fn(absl::ascii_isalnum), '_');
  return Holder(absl::StrCat(holder.writer ? "csi-shim-rw-" : "csi-shim-ro-", shown, "-",
                             Mark(driver + " " + holder.volume), "-", holder.node_id.substr(0, 12)),
                labels, holder.volume, holder.node_id, holder.writer);
}

Json RecordSpec(const std::string& driver, const swarm::NewRecord& record) {
  const swarm::VolumeSpec& asked = record.spec;
  Json spec = {{"AccessMode",
                {{"Scope", ScopeWord(asked.single_node)},
                 {"Sharing", SharingWord(asked.sharing)},
                 {"MountVolume", Json::object()}}},
               {"Availability", "active"}};
  if (asked.size > 0) spec["CapacityRange"]["RequiredBytes"] = asked.size;
  for (const auto& [key, id] : asked.secrets)
    spec["Secrets"].push_back({{"Key", key}, {"Secret", id}});
  for (const core::Segments& place : asked.topology)
    spec["AccessibilityRequirements"]["Requisite"].push_back({{"Segments", place}});
  if (!record.preferred.empty() && asked.topology.empty())
    spec["AccessibilityRequirements"]["Preferred"].push_back({{"Segments", record.preferred}});
  return {{"Name", record.name},
          {"Driver", driver},
          {"DriverOpts", asked.parameters},
          {"Labels", {{kNamedLabel, ""}}},
          {"ClusterVolumeSpec", spec}};
}

Json NudgeSpec(const std::string& driver) {
  return Service("csi-shim-nudge-" + Mark(driver), Labels(driver, "nudge"), "none");
}

Json SentinelSpec(const std::string& driver, const swarm::SecretIds& secrets) {
  const Json access = {{"Scope", "single"}, {"Sharing", "none"}, {"MountVolume", Json::object()}};
  Json spec = {{"AccessMode", access}, {"Availability", "drain"}};
  for (const auto& [key, id] : secrets) spec["Secrets"].push_back({{"Key", key}, {"Secret", id}});
  return {{"Name", swarm::SentinelName(driver, secrets)},
          {"Driver", driver},
          {"Labels", Labels(driver, "sentinel")},
          {"ClusterVolumeSpec", spec}};
}

Json SavedSpec(const std::string& driver, const Json& volume) {
  Json labels = Labels(driver, "saved-record");
  labels[kVolumeLabel] = http::Text(volume, {"Name"});
  return {{"Name", "csi-shim-saved-" + http::Text(volume, {"ClusterVolume", "ID"})},
          {"Labels", labels},
          {"Data", absl::Base64Escape(http::Dump(volume))}};
}

Json RestoredSpec(const Json& volume) {
  Json spec = http::Members(volume, {"ClusterVolume", "Spec"});
  // The scheduler never gives out a volume that it first saw paused or drained.
  spec["Availability"] = "active";
  Json labels = http::Members(volume, {"Labels"});
  labels[kReplacementLabel] = "";
  return {{"Name", http::At(volume, {"Name"})},
          {"Driver", Tagged(http::Text(volume, {"Driver"}))},
          {"DriverOpts", http::At(volume, {"Options"})},
          {"Labels", labels},
          {"ClusterVolumeSpec", spec}};
}

}  // namespace shim::swarm_api
