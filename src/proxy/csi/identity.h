#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "core/model/usage.h"
#include "core/ports/plugin.h"
#include "proxy/csi/methods.h"

// What a plugin says about itself. Each takes the response of the method that it is named for.
namespace shim::csi {

absl::Status ReadPluginInfo(const std::string& body, core::PluginFacts& facts);
absl::Status ReadPluginCapabilities(const std::string& body, core::PluginFacts& facts);
absl::Status ReadControllerCapabilities(const std::string& body, core::PluginFacts& facts);
absl::Status ReadNodeCapabilities(const std::string& body, core::PluginFacts& facts);
absl::StatusOr<std::string> ReadNodeInfo(const std::string& body);
absl::StatusOr<core::Segments> ReadNodeTopology(const std::string& node_info);
absl::StatusOr<core::VolumeStats> ReadVolumeStats(const std::string& body);
// Adds one page to `ids`, and gives the next page's token.
absl::StatusOr<std::string> ReadVolumeList(const std::string& body, core::StoredVolumes& volumes);
std::string ListVolumesRequest(const std::string& token);
std::string VolumeStatsRequest(const std::string& volume_id, const std::string& path,
                               const std::string& staging_path);

// For Probe and the capability calls: the response of a plugin that is ready, creates volumes,
// attaches and stages. Nothing for other methods.
std::optional<std::string> FullCapabilities(const MethodFacts& method);
bool SaysNotReady(const MethodFacts& method, const std::string& body);

// Changes the limit of volumes in the answer to NodeGetInfo, by as little as can be.
void AlterVolumeLimit(std::string& body);

// Appends PUBLISH_UNPUBLISH_VOLUME to a controller's capabilities, unless it is among them.
void ClaimAttach(std::string& body);

}  // namespace shim::csi
