#include "commands/inspect/status.h"

#include "commands/inspect/usage.h"
#include "state_options.h"

namespace shim {
namespace {

absl::Status RunStatus(const Arguments& arguments) {
  ASSIGN_OR_RETURN(auto plugins, InventoryFor(arguments, ScopeOf(arguments)));
  std::ranges::for_each(
      plugins, arguments.Has("--usage") ? inspect::ExplainUnknownUsage : inspect::ClearUsage);
  const auto terminal = inspect::Terminal::OnStandardOutput();
  arguments.Has("--json") ? terminal.Json(inspect::StatusOf(plugins))
                          : inspect::PrintStatus(terminal, plugins);
  return absl::OkStatus();
}

const bool kStatusRegistered = RegisterSurveying(
    {.name = "status",
     .summary = "Show each volume's state, and anything that waits, is in doubt or is degraded",
     .options = {{"--usage", "", "Add each volume's size, and its used bytes and inodes"}},
     .examples = {"csi-shim status", "csi-shim status --usage",
                  "csi-shim status --json | jq -r '.volumes[] | select(.stuck) | .name'"}},
    RunStatus);

}  // namespace
}  // namespace shim
