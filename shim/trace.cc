#include <absl/time/clock.h>

#include "commands/inspect/traces.h"
#include "interrupts.h"
#include "state_options.h"

namespace shim {
namespace {

absl::Status RunTrace(const Arguments& arguments) {
  const std::string file = arguments.Get("--file");
  std::vector<inspect::Plugin> plugins;
  // A swarm's other nodes cannot be followed.
  const bool one_node =
      arguments.Has("--follow") || arguments.Has("--local") || NamedStateDir(arguments).has_value();
  if (file.empty()) {
    ASSIGN_OR_RETURN(plugins, InventoryFor(arguments, one_node ? inspect::Scope::kThisHost
                                                               : inspect::Scope::kEveryNode));
  }
  std::function<bool()> interrupted = [] { return false; };
  const auto fetch = [&](const inspect::Plugin& plugin, const trace::Filter& filter) {
    const absl::StatusOr<http::Endpoint> docker = docker::FindEndpoint("", os::Environment());
    if (one_node || !docker.ok()) return inspect::NodeTraces();
    interrupted = CatchInterrupts();
    return inspect::FetchSwarmTraces(docker::Client(*docker), interrupted, plugin, filter);
  };
  const inspect::TraceQuery query = {.volumes = arguments.All("--volume"),
                                     .methods = arguments.All("--method"),
                                     .nodes = arguments.All("--node"),
                                     .since = arguments.Get("--since"),
                                     .until = arguments.Get("--until"),
                                     .errors = arguments.Has("--errors")};
  ASSIGN_OR_RETURN(auto traces, inspect::Traces::Open(plugins, file, query, absl::Now(), fetch));
  if (interrupted()) return absl::CancelledError("interrupted");

  const auto terminal = inspect::Terminal::OnStandardOutput();
  inspect::Timeline timeline(terminal);
  for (const inspect::Plugin& plugin : plugins) {
    for (const api::Volume& volume : plugin.report.volumes()) {
      if (!volume.name().empty()) timeline.Call(volume.volume_id(), volume.name());
    }
  }
  inspect::PrintTraces(terminal, traces, arguments.Has("--json") ? nullptr : &timeline,
                       arguments.Has("--follow"));
  return absl::OkStatus();
}

const bool kTraceRegistered = RegisterSurveying(
    {.name = "trace",
     .summary = "Show the calls to the plugin, and what the shim did itself and why",
     .options = {{"--volume", "VOLUME", "Only this volume, by name or ID", kRepeats},
                 {"--method", "METHOD", "Only this one: CSI's name, or attach, unstage...",
                  kRepeats},
                 {"--node", "NODE", "Only what happened to or on this node", kRepeats},
                 {"--since", "TIME", "From then on: 10m, 14:30 or 2025-06-01T14:30:00Z"},
                 {"--until", "TIME", "Up to then"},
                 {"--errors", "", "Only what failed"},
                 {"--follow", "", "Go on as lines are added; in a swarm, for one node"},
                 {"--file", "FILE", "Read this trace, and ask no shim"}},
     .examples = {"csi-shim trace --volume pgdata", "csi-shim trace --errors --since 1h --follow",
                  "csi-shim trace --method attach --json | jq .duration_ms"}},
    RunTrace);

}  // namespace
}  // namespace shim
