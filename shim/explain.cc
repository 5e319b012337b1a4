#include "commands/inspect/explain.h"

#include "state_options.h"

namespace shim {
namespace {

absl::Status RunExplain(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const auto plugins, InventoryFor(arguments, ScopeOf(arguments)));
  ASSIGN_OR_RETURN(const auto found, inspect::FindVolume(plugins, arguments.Get("VOLUME")));
  const api::Explanation explanation = inspect::Explain(found, inspect::ProcessesOn(found));
  const auto terminal = inspect::Terminal::OnStandardOutput();
  if (arguments.Has("--json")) {
    terminal.Json(explanation);
  } else {
    inspect::PrintExplanation(terminal, explanation, admin::TimeOf(found.plugin->shim().now()));
  }
  return absl::OkStatus();
}

const bool kExplainRegistered = RegisterSurveying(
    {.name = "explain",
     .summary = "Say why a volume is in use, and what will or would free it",
     .options = {{"VOLUME", "", "Its name in Swarm or Nomad, or the plugin's ID", kRequired}},
     .examples = {"csi-shim explain pgdata", "csi-shim explain 'zookeeper[0]@prod' --json"}},
    RunExplain);

}  // namespace
}  // namespace shim
