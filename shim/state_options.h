#pragma once

#include "command.h"
#include "commands/inspect/nomad_controllers.h"
#include "lib/base/status.h"
#include "lib/os/system.h"

// What the operator's commands share.
namespace shim {

// A command that also takes --state-dir and --json.
inline bool RegisterInspecting(Command command, absl::Status (*run)(const Arguments&)) {
  command.options.push_back(
      {"--state-dir", "DIR", "Ask this shim only. Default: all on this host"});
  command.options.push_back({"--json", "", "Print JSON"});
  command.run = [run](const Arguments& arguments) { return Exit(run(arguments)); };
  return Register(std::move(command));
}

// One that also asks the other nodes, unless it is given --local.
inline bool RegisterSurveying(Command command, absl::Status (*run)(const Arguments&)) {
  command.options.push_back({"--local", "", "On a Swarm manager, do not ask the other nodes"});
  return RegisterInspecting(std::move(command), run);
}

inline inspect::Scope ScopeOf(const Arguments& arguments) {
  return arguments.Has("--local") ? inspect::Scope::kThisHost : inspect::Scope::kEveryNode;
}

inline std::optional<std::string> NamedStateDir(const Arguments& arguments) {
  std::string variable = os::Environment()["CSI_SHIM_STATE_DIR"];
  if (arguments.Has("--state-dir") || variable.empty()) return arguments.Find("--state-dir");
  return variable;
}

inline absl::StatusOr<std::vector<inspect::Plugin>> InventoryFor(
    const Arguments& arguments, inspect::Scope scope = inspect::Scope::kThisHost) {
  ASSIGN_OR_RETURN(const auto state_dirs, inspect::StateDirs(NamedStateDir(arguments)));
  ASSIGN_OR_RETURN(auto plugins, inspect::TakeInventory(state_dirs, scope));
  inspect::NomadControllers(os::Environment()).AddTo(plugins);
  return plugins;
}

}  // namespace shim
