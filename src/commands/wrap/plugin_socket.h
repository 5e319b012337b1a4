#pragma once

#include <string>

#include "commands/wrap/contents.h"
#include "commands/wrap/plugin_config.h"

// Where a plugin is told to listen.
namespace shim::wrap {

// Whether plugins commonly take their socket from this flag, such as "--endpoint".
bool IsSocketFlag(const std::string& word);

// If the plugin's command or CSI_ENDPOINT names another socket than its interface does, nothing
// listens where Docker calls. Gives it the interface's, and returns the one that it had, if so.
std::string MendSocket(Json& config, const Contents& contents);

}  // namespace shim::wrap
