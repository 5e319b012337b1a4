#pragma once

#include "command.h"
#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"
#include "lib/base/status.h"
#include "lib/os/system.h"

// What the operator's commands share.
namespace shim {

// A command that also takes --plugin, --state-dir and --json.
bool RegisterInspecting(Command command, absl::Status (*run)(const Arguments&));
// One that also asks the other nodes, unless it is given --local.
bool RegisterSurveying(Command command, absl::Status (*run)(const Arguments&));

inspect::Scope ScopeOf(const Arguments& arguments);
std::optional<std::string> NamedStateDir(const Arguments& arguments);

// Later calls use the connections of the first.
absl::StatusOr<std::vector<inspect::Plugin>> InventoryFor(
    const Arguments& arguments, inspect::Scope scope = inspect::Scope::kThisHost);

}  // namespace shim
