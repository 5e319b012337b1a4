#include "commands/sample/services.h"

namespace shim::sample {
namespace {

absl::Status PluginInfo(const Scene&, const pb::GetPluginInfoRequest&,
                        pb::GetPluginInfoResponse& answer) {
  answer.set_name(kPluginName);
  answer.set_vendor_version("1");
  return absl::OkStatus();
}

absl::Status PluginCapabilities(const Scene& scene, const pb::GetPluginCapabilitiesRequest&,
                                pb::GetPluginCapabilitiesResponse& answer) {
  if (scene.options.no_controller) return absl::OkStatus();
  answer.add_capabilities()->mutable_service()->set_type(
      pb::PluginCapability::Service::CONTROLLER_SERVICE);
  if (!scene.options.zone.empty()) {
    answer.add_capabilities()->mutable_service()->set_type(
        pb::PluginCapability::Service::VOLUME_ACCESSIBILITY_CONSTRAINTS);
  }
  using Expansion = pb::PluginCapability::VolumeExpansion;
  if (!scene.options.basic) {
    answer.add_capabilities()->mutable_volume_expansion()->set_type(
        scene.options.offline_expand ? Expansion::OFFLINE : Expansion::ONLINE);
  }
  return absl::OkStatus();
}

absl::Status Probe(const Scene&, const pb::ProbeRequest&, pb::ProbeResponse& answer) {
  answer.mutable_ready()->set_value(true);
  return absl::OkStatus();
}

}  // namespace

void AddIdentity(Methods& methods) {
  AddAll(methods, "Identity", PluginInfo, PluginCapabilities, Probe);
}

}  // namespace shim::sample
