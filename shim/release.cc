#include "commands/inspect/release.h"

#include "commands/inspect/release_node.h"
#include "proxy/config/values.h"
#include "state_options.h"

namespace shim {
namespace {

absl::Status RunReleaseNode(const Arguments& arguments, absl::Duration timeout) {
  const std::string node = arguments.Get("--node-gone");
  const auto terminal = inspect::Terminal::OnStandardOutput();
  const bool json = arguments.Has("--json");
  const bool dry_run = arguments.Has("--dry-run");
  const api::Released released =
      inspect::ReleaseNode([&] { return InventoryFor(arguments); }, node, dry_run, timeout,
                           [&](const std::string& step) {
                             if (!json) terminal.Line({step});
                             terminal.Flush();
                           });
  if (json) terminal.Json(released);
  if (!released.error().empty())
    return absl::FailedPreconditionError("cannot release node " + node + ": " + released.error());
  if (json) return absl::OkStatus();
  terminal.Line({released.steps().empty() ? "No volume is on " + node + "."
                 : dry_run                ? "Nothing was changed."
                                          : "Done."});
  return absl::OkStatus();
}

absl::Status RunRelease(const Arguments& arguments) {
  if (arguments.Has("--node-gone") && arguments.Get("--node-gone").empty()) {
    return absl::InvalidArgumentError("--node-gone needs a node's name or ID");
  }
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "5m"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));
  if (!arguments.Has("VOLUME")) {
    if (arguments.Has("--node-gone")) return RunReleaseNode(arguments, *timeout);
    return absl::InvalidArgumentError("name a volume, or a node with --node-gone");
  }
  ASSIGN_OR_RETURN(const auto plugins, InventoryFor(arguments));
  ASSIGN_OR_RETURN(const auto found, inspect::FindVolume(plugins, arguments.Get("VOLUME")));
  const std::string& name = inspect::NameOf(*found.volume);
  const api::Released released =
      inspect::ReleaseFrom([&] { return InventoryFor(arguments); }, found,
                           arguments.Get("--node-gone"), arguments.Has("--dry-run"), *timeout);
  const auto terminal = inspect::Terminal::OnStandardOutput();
  arguments.Has("--json") ? terminal.Json(released)
                          : inspect::PrintReleased(terminal, name, released);
  if (released.error().empty()) return absl::OkStatus();
  return absl::FailedPreconditionError("cannot release " + name + ": " + released.error());
}

const bool kReleaseRegistered = RegisterInspecting(
    {.name = "release",
     .summary = "Free an unused volume now, or all volumes of a node that is switched off",
     .options = {{"VOLUME", "", "Its name in Swarm or Nomad, or the plugin's ID"},
                 {"--dry-run", "", "Only say what would be done"},
                 {"--node-gone", "NODE", "Your word that this node is off and can write no more"},
                 {"--timeout", "DURATION",
                  "How long to wait for a gone node's volumes and tasks. Default: 5m"}},
     .examples = {"csi-shim release pgdata --dry-run", "csi-shim release --node-gone worker-3"}},
    RunRelease);

}  // namespace
}  // namespace shim
