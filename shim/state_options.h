#pragma once

#include "base/status.h"
#include "cli/nomad_controllers.h"
#include "command.h"
#include "os/system.h"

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

inline cli::Scope ScopeOf(const Arguments& arguments) {
  return arguments.Has("--local") ? cli::Scope::kThisHost : cli::Scope::kEveryNode;
}

inline std::optional<std::string> NamedStateDir(const Arguments& arguments) {
  std::string variable = os::Environment()["CSI_SHIM_STATE_DIR"];
  if (arguments.Has("--state-dir") || variable.empty()) return arguments.Find("--state-dir");
  return variable;
}

inline absl::StatusOr<std::vector<cli::Plugin>> InventoryFor(
    const Arguments& arguments, cli::Scope scope = cli::Scope::kThisHost) {
  ASSIGN_OR_RETURN(const auto state_dirs, cli::StateDirs(NamedStateDir(arguments)));
  ASSIGN_OR_RETURN(auto plugins, cli::TakeInventory(state_dirs, scope));
  cli::NomadControllers(os::Environment()).AddTo(plugins);
  return plugins;
}

}  // namespace shim
