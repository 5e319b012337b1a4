#pragma once

#include "core/model/notice.h"
#include "proxy/config/settings.h"

namespace shim::serve {

// What a shim starts with.
struct Launch {
  config::Sources sources;  // Read again if the plugin's own name calls for a profile.
  config::Settings settings;
  std::optional<core::Notice> bad_file;  // Why the settings file is not used.
  std::string version;
  std::vector<std::string> plugin_command;  // Empty unless the shim starts it.
};

// A first start refuses a bad settings or secrets file, because a person is there to read the
// error. A later one goes on without it: Docker disables a plugin that exits, and unmounts its
// volumes.
absl::StatusOr<Launch> ReadSettings(const config::Sources& sources, bool starts_plugin);

// Copies a good settings file into the state folder, for such a later start.
void KeepSettingsFile(const Launch& launch);

}  // namespace shim::serve
