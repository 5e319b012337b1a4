#include "commands/inspect/release.h"

#include "state_options.h"

namespace shim {
namespace {

absl::Status RunRelease(const Arguments& arguments) {
  if (arguments.Has("--node-gone") && arguments.Get("--node-gone").empty()) {
    return absl::InvalidArgumentError("--node-gone needs a node's name or ID");
  }
  ASSIGN_OR_RETURN(const auto plugins, InventoryFor(arguments));
  ASSIGN_OR_RETURN(const auto found, inspect::FindVolume(plugins, arguments.Get("VOLUME")));
  const std::string& name = inspect::NameOf(*found.volume);
  const api::Released released =
      inspect::Release(found, arguments.Get("--node-gone"), arguments.Has("--dry-run"));
  const auto terminal = inspect::Terminal::OnStandardOutput();
  arguments.Has("--json") ? terminal.Json(released)
                          : inspect::PrintReleased(terminal, name, released);
  if (released.error().empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot release " + name + ": " + released.error());
}

const bool kReleaseRegistered = RegisterInspecting(
    {.name = "release",
     .summary = "Free an unused volume now, or refuse and name what uses it",
     .options = {{"VOLUME", "", "Its name in Swarm or Nomad, or the plugin's ID", kRequired},
                 {"--dry-run", "", "Only say what would be done"},
                 {"--node-gone", "NODE", "Your word that this node is off and can write no more"}},
     .examples = {"csi-shim release pgdata --dry-run",
                  "csi-shim release pgdata --node-gone worker-3"}},
    RunRelease);

}  // namespace
}  // namespace shim
