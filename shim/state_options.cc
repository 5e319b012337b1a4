#include "state_options.h"

#include <absl/strings/str_join.h>

#include "commands/inspect/nomad_controllers.h"
#include "commands/reach/finder.h"

namespace shim {

bool RegisterInspecting(Command command, absl::Status (*run)(const Arguments&)) {
  command.options.push_back({"--plugin", "NAME", "Only this plugin, by the engine's name for it"});
  command.options.push_back({"--state-dir", "DIR", "Only the shim that has this folder here"});
  command.options.push_back({"--json", "", "Print JSON"});
  command.run = [run](const Arguments& arguments) { return Exit(run(arguments)); };
  return Register(std::move(command));
}

bool RegisterSurveying(Command command, absl::Status (*run)(const Arguments&)) {
  command.options.push_back({"--local", "", "Do not ask the other nodes"});
  return RegisterInspecting(std::move(command), run);
}

inspect::Scope ScopeOf(const Arguments& arguments) {
  return arguments.Has("--local") ? inspect::Scope::kThisHost : inspect::Scope::kEveryNode;
}

std::optional<std::string> NamedStateDir(const Arguments& arguments) {
  std::string variable = os::Environment()["CSI_SHIM_STATE_DIR"];
  if (arguments.Has("--state-dir") || variable.empty()) return arguments.Find("--state-dir");
  return variable;
}

absl::StatusOr<std::vector<inspect::Plugin>> InventoryFor(const Arguments& arguments,
                                                          inspect::Scope scope) {
  static reach::Finder finder({.state_dir = NamedStateDir(arguments),
                               .this_host = arguments.Has("--local"),
                               .environment = os::Environment()});
  static inspect::NomadControllers controllers(os::Environment());
  const std::optional<std::string> wanted = arguments.Find("--plugin");
  std::set<std::string> others;
  const auto is_other = [&](const std::string& name) {
    if (!wanted || name.empty() || name == *wanted || name == *wanted + ":latest") return false;
    others.insert(name);
    return true;
  };
  ASSIGN_OR_RETURN(reach::Folders folders, finder.Find());
  std::erase_if(folders, [&](const auto& folder) { return is_other(folder->plugin); });
  ASSIGN_OR_RETURN(auto plugins, inspect::TakeInventory(folders, scope));
  std::erase_if(plugins, [&](const inspect::Plugin& plugin) { return is_other(plugin.label()); });
  if (plugins.empty()) {
    return absl::NotFoundError("--plugin: no shim is in front of \"" + wanted.value_or("") +
                               "\"; there are: " + absl::StrJoin(others, ", "));
  }
  controllers.AddTo(plugins);
  return plugins;
}

}  // namespace shim
