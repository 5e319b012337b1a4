#include "engines/swarm/api/specs.h"

#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <zlib.h>

namespace shim::swarm_api {
namespace {

using http::Json;

// A driver's name is too long, and has the wrong characters, to be part of an object's.
std::string Mark(const std::string& driver) {
  const uLong sum = crc32_z(0, reinterpret_cast<const Bytef*>(driver.data()), driver.size());
  return absl::StrCat(absl::Hex(sum, absl::kZeroPad8));
}

Json Labels(const std::string& driver, const std::string& role) {
  return {{kRoleLabel, role}, {kDriverLabel, driver}, {kFormatLabel, kFormat}};
}

Json IdleService(const std::string& name, const Json& labels, const std::string& node_id) {
  constexpr int64_t kSecond = 1'000'000'000;
  const Json container = {{"Image", kHolderImage},     {"Args", {"hold"}},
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

}  // namespace

std::string NetworkName(const std::string& driver) { return "csi-shim-holders-" + Mark(driver); }

// A service cannot use the network "none". This one has no way out, and the host has no address in
// it.
Json NetworkSpec(const std::string& driver) {
  return {{"Name", NetworkName(driver)},
          {"Driver", "bridge"},
          {"Scope", "swarm"},
          {"Internal", true},
          {"CheckDuplicate", true},
          {"Options", {{"com.docker.network.bridge.inhibit_ipv4", "true"}}},
          {"Labels", Labels(driver, "holder")}};
}

Json HolderSpec(const std::string& driver, const swarm::Holder& holder,
                const std::string& volume_name) {
  Json labels = Labels(driver, "holder");
  labels[kVolumeLabel] = holder.volume_id;
  labels[kNodeLabel] = holder.node_id;
  labels[kWriterLabel] = holder.writer ? "true" : "false";
  Json spec =
      IdleService(absl::StrCat(holder.writer ? "csi-shim-writer-" : "csi-shim-holder-",
                               holder.volume_id.substr(0, 16), "-", holder.node_id.substr(0, 16)),
                  labels, holder.node_id);
  const Json mount = {{"Type", "cluster"},
                      {"Source", volume_name},
                      {"Target", "/volume"},
                      {"ReadOnly", !holder.writer}};
  spec["TaskTemplate"]["ContainerSpec"]["Mounts"] = Json::array({mount});
  spec["TaskTemplate"]["Networks"] = Json::array({{{"Target", NetworkName(driver)}}});
  return spec;
}

Json NudgeSpec(const std::string& driver) {
  return IdleService("csi-shim-nudge-" + Mark(driver), Labels(driver, "nudge"), "none");
}

Json SentinelSpec(const std::string& driver) {
  const Json access = {{"Scope", "single"}, {"Sharing", "none"}, {"MountVolume", Json::object()}};
  return {{"Name", swarm::kSentinelPrefix + Mark(driver)},
          {"Driver", driver},
          {"Labels", Labels(driver, "sentinel")},
          {"ClusterVolumeSpec", {{"AccessMode", access}, {"Availability", "drain"}}}};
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
  return {{"Name", http::At(volume, {"Name"})},
          {"Driver", http::At(volume, {"Driver"})},
          {"DriverOpts", http::At(volume, {"Options"})},
          {"Labels", http::At(volume, {"Labels"})},
          {"ClusterVolumeSpec", spec}};
}

}  // namespace shim::swarm_api
