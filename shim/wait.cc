#include "commands/inspect/wait.h"

#include "lib/base/text.h"
#include "proxy/config/values.h"
#include "state_options.h"

namespace shim {
namespace {

absl::Status RunWait(const Arguments& arguments) {
  const inspect::Goal goal = {.volumes = arguments.All("VOLUME"),
                              .node = arguments.Get("--node"),
                              .reattached = arguments.Has("--reattached")};
  if (goal.node.empty() && (goal.volumes.empty() || arguments.Has("--node"))) {
    return absl::InvalidArgumentError("name the volumes to wait for, or a node with --node");
  }
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "10m"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));

  const auto terminal = inspect::Terminal::OnStandardOutput();
  const bool json = arguments.Has("--json");
  const api::Waited waited = inspect::Wait([&] { return InventoryFor(arguments); }, goal, *timeout,
                                           json ? nullptr : &terminal);
  if (json) terminal.Json(waited);
  if (!waited.error().empty()) return absl::FailedPreconditionError(waited.error());
  if (!json && waited.done().empty()) terminal.Line({"No volume is on " + goal.node + "."});
  return absl::OkStatus();
}

const bool kWaitRegistered = RegisterInspecting(
    {.name = "wait",
     .summary = "Wait until volumes are released, as in a script that drains a node",
     .options = {{"VOLUME", "", "Names in Swarm or Nomad, or the plugin's IDs", kRepeats},
                 {"--node", "NODE", "Wait until they have left this node; alone, for all of its"},
                 {"--reattached", "", "Also wait until they are attached to another node"},
                 {"--timeout", "DURATION", "Then fail, and name what is left. Default: 10m"}},
     .examples =
         {"docker node update --availability drain worker-3 && csi-shim wait --node worker-3",
          "csi-shim wait pgdata redis --node worker-3 --reattached --timeout 5m"}},
    RunWait);

}  // namespace
}  // namespace shim
