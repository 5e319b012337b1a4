#pragma once

#include <string>
#include <vector>

#include "commands/wrap/plugin_config.h"

namespace shim::wrap {

// One thing that `docker plugin set` has changed. Its value may be a token.
struct OperatorSetting {
  enum class Kind { kVariable, kArguments, kMount, kDevice };
  Kind kind;
  std::string name;
  std::string value;
};
using OperatorSettings = std::vector<OperatorSetting>;

// How a plugin, as Docker describes it, differs from the `config` that it was made with.
OperatorSettings SettingsOf(const Json& plugin, const Json& config);

struct KeptSettings {
  std::vector<std::string> assignments;  // For `docker plugin set`.
  std::vector<std::string> kept;         // Names.
  std::vector<std::string> dropped;
};

// Carries `settings` over to a plugin with `config`, which never gets their values. Variables and
// arguments are made settable where they are not, as `docker plugin upgrade` can leave them.
KeptSettings KeepSettings(const OperatorSettings& settings, Json& config);

}  // namespace shim::wrap
