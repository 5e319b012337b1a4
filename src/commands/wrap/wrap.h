#pragma once

#include <absl/status/status.h>

#include <map>
#include <string>

#include "commands/wrap/progress.h"
#include "commands/wrap/recipe.h"

namespace shim::wrap {

struct Request {
  enum class Action { kCreate, kReplace, kUndo };
  Action action = Action::kCreate;
  std::string source;
  std::string name;
  std::string output;  // A folder to write, in place of creating the plugin.
  Options options;
  bool force = false;  // Go on although kept disks lose their protection.
  std::map<std::string, std::string> environment;  // For DOCKER_HOST, TMPDIR and their kin.

  // The installed plugin that is replaced or undone.
  const std::string& target() const { return name.empty() ? source : name; }
  bool has_other_source() const;
};

// Finds the faults that need no engine.
absl::Status CheckRequest(const Request& request);

// Does what `csi-shim wrap` does.
absl::Status Run(const Request& request, const Console& console);

}  // namespace shim::wrap
