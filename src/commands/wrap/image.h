#pragma once

#include <string>
#include <vector>

#include "commands/wrap/plugin_config.h"
#include "proxy/config/profile.h"

namespace shim::wrap {

// What `docker run IMAGE WORDS…` would run. `image` is the image's "Config".
std::vector<std::string> CommandOf(const Json& image, const std::vector<std::string>& words);

// The config.json that runs an image as a managed plugin, as yet without the shim.
absl::StatusOr<Json> ConfigForImage(const Json& image, const config::PluginFacts& facts,
                                    const std::vector<std::string>& words);

// Whether ConfigForImage has made it, in this version or an earlier one.
bool IsForImage(const Json& config);

// Adds the settings, mounts, capabilities and devices of `facts`.
void AddFacts(Json& config, const config::PluginFacts& facts);

}  // namespace shim::wrap
