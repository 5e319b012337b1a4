#include "proxy/csi/identity.h"

#include "core/ports/plugin.h"
#include "lib/base/status.h"
#include "proxy/csi/fields.h"

namespace shim::csi {
namespace {

constexpr auto kAttachCapability = v1::ControllerServiceCapability::RPC::PUBLISH_UNPUBLISH_VOLUME;

template <typename Response>
absl::StatusOr<Response> ParseResponse(const std::string& body) {
  Response response;
  if (Parse(body, response)) return response;
  return absl::InternalError("the plugin's " + Response::descriptor()->name() + " does not decode");
}

}  // namespace

absl::Status ReadPluginInfo(const std::string& body, core::PluginFacts& facts) {
  ASSIGN_OR_RETURN(const auto info, ParseResponse<v1::GetPluginInfoResponse>(body));
  facts.name = info.name();
  facts.version = info.vendor_version();
  return absl::OkStatus();
}

absl::Status ReadPluginCapabilities(const std::string& body, core::PluginFacts& facts) {
  ASSIGN_OR_RETURN(const auto all, ParseResponse<v1::GetPluginCapabilitiesResponse>(body));
  for (const auto& one : all.capabilities()) {
    facts.controller |= one.service().type() == v1::PluginCapability::Service::CONTROLLER_SERVICE;
    facts.expands_offline_only |=
        one.volume_expansion().type() == v1::PluginCapability::VolumeExpansion::OFFLINE;
  }
  return absl::OkStatus();
}

absl::Status ReadControllerCapabilities(const std::string& body, core::PluginFacts& facts) {
  ASSIGN_OR_RETURN(const auto all, ParseResponse<v1::ControllerGetCapabilitiesResponse>(body));
  for (const auto& one : all.capabilities()) {
    using Rpc = v1::ControllerServiceCapability::RPC;
    facts.attaches |= one.rpc().type() == kAttachCapability;
    facts.attaches_read_only |= one.rpc().type() == Rpc::PUBLISH_READONLY;
    facts.snapshots |= one.rpc().type() == Rpc::CREATE_DELETE_SNAPSHOT;
    facts.clones |= one.rpc().type() == Rpc::CLONE_VOLUME;
    facts.controller_expands |= one.rpc().type() == Rpc::EXPAND_VOLUME;
    facts.lists_nodes |= one.rpc().type() == Rpc::LIST_VOLUMES_PUBLISHED_NODES;
  }
  return absl::OkStatus();
}

absl::Status ReadNodeCapabilities(const std::string& body, core::PluginFacts& facts) {
  ASSIGN_OR_RETURN(const auto all, ParseResponse<v1::NodeGetCapabilitiesResponse>(body));
  for (const auto& one : all.capabilities()) {
    using Rpc = v1::NodeServiceCapability::RPC;
    facts.stages |= one.rpc().type() == Rpc::STAGE_UNSTAGE_VOLUME;
    facts.reports_condition |= one.rpc().type() == Rpc::VOLUME_CONDITION;
    facts.reports_usage |= one.rpc().type() == Rpc::GET_VOLUME_STATS;
    facts.node_expands |= one.rpc().type() == Rpc::EXPAND_VOLUME;
  }
  return absl::OkStatus();
}

absl::StatusOr<std::string> ReadNodeInfo(const std::string& body) {
  ASSIGN_OR_RETURN(const auto info, ParseResponse<v1::NodeGetInfoResponse>(body));
  if (info.node_id().empty()) return absl::InternalError("the plugin's NodeGetInfo names no node");
  return info.node_id();
}

absl::StatusOr<core::Segments> ReadNodeTopology(const std::string& node_info) {
  ASSIGN_OR_RETURN(const auto info, ParseResponse<v1::NodeGetInfoResponse>(node_info));
  return MapIn(info.accessible_topology(), "segments");
}

absl::StatusOr<core::VolumeStats> ReadVolumeStats(const std::string& body) {
  ASSIGN_OR_RETURN(const auto told, ParseResponse<v1::NodeGetVolumeStatsResponse>(body));
  core::VolumeStats stats;
  if (told.volume_condition().abnormal()) stats.abnormal = told.volume_condition().message();
  for (const v1::VolumeUsage& usage : told.usage()) {
    // `used` is optional, and a block volume has only a total.
    const int64_t left = usage.available();
    if (usage.total() <= 0 || usage.used() < 0 || left < 0 || (usage.used() == 0 && left == 0))
      continue;
    const core::Usage::Amount amount = {
        usage.used() > 0 ? usage.used() : std::max<int64_t>(usage.total() - left, 0),
        usage.total()};
    if (usage.unit() == v1::VolumeUsage::BYTES) stats.usage.bytes = amount;
    if (usage.unit() == v1::VolumeUsage::INODES) stats.usage.inodes = amount;
  }
  if (!stats.usage.bytes) stats.usage.unknown = "the plugin does not say how much of it is used";
  return stats;
}

absl::StatusOr<std::string> ReadVolumeList(const std::string& body, core::StoredVolumes& volumes) {
  ASSIGN_OR_RETURN(const auto page, ParseResponse<v1::ListVolumesResponse>(body));
  for (const auto& entry : page.entries()) {
    const auto& nodes = entry.status().published_node_ids();
    volumes[entry.volume().volume_id()].insert(nodes.begin(), nodes.end());
  }
  return page.next_token();
}

std::string ListVolumesRequest(const std::string& token) {
  v1::ListVolumesRequest request;
  request.set_starting_token(token);
  return request.SerializeAsString();
}

std::string VolumeStatsRequest(const std::string& volume_id, const std::string& path,
                               const std::string& staging_path) {
  v1::NodeGetVolumeStatsRequest request;
  request.set_volume_id(volume_id);
  request.set_volume_path(path);
  request.set_staging_target_path(staging_path);
  return request.SerializeAsString();
}

std::optional<std::string> FullCapabilities(const MethodFacts& method) {
  if (method.name == "Probe") {
    v1::ProbeResponse probe;
    probe.mutable_ready()->set_value(true);
    return probe.SerializeAsString();
  }
  if (method.name == "GetPluginCapabilities") {
    v1::GetPluginCapabilitiesResponse plugin;
    plugin.add_capabilities()->mutable_service()->set_type(
        v1::PluginCapability::Service::CONTROLLER_SERVICE);
    return plugin.SerializeAsString();
  }
  if (method.name == "ControllerGetCapabilities") {
    v1::ControllerGetCapabilitiesResponse controller;
    controller.add_capabilities()->mutable_rpc()->set_type(
        v1::ControllerServiceCapability::RPC::CREATE_DELETE_VOLUME);
    controller.add_capabilities()->mutable_rpc()->set_type(kAttachCapability);
    return controller.SerializeAsString();
  }
  if (method.name != "NodeGetCapabilities") return std::nullopt;
  v1::NodeGetCapabilitiesResponse node;
  node.add_capabilities()->mutable_rpc()->set_type(
      v1::NodeServiceCapability::RPC::STAGE_UNSTAGE_VOLUME);
  return node.SerializeAsString();
}

bool SaysNotReady(const MethodFacts& method, const std::string& body) {
  v1::ProbeResponse probe;
  return method.name == "Probe" && Parse(body, probe) && probe.has_ready() &&
         !probe.ready().value();
}

void AlterVolumeLimit(std::string& body) {
  absl::StatusOr<v1::NodeGetInfoResponse> info = ParseResponse<v1::NodeGetInfoResponse>(body);
  if (!info.ok()) return;
  const int64_t limit = info->max_volumes_per_node();  // 0 is none.
  info->set_max_volumes_per_node(limit > 1 ? limit - 1 : std::numeric_limits<int32_t>::max());
  body = info->SerializeAsString();
}

void ClaimAttach(std::string& body) {
  core::PluginFacts facts;
  if (!ReadControllerCapabilities(body, facts).ok() || facts.attaches) return;
  v1::ControllerGetCapabilitiesResponse more;
  more.add_capabilities()->mutable_rpc()->set_type(kAttachCapability);
  body += more.SerializeAsString();
}

}  // namespace shim::csi
