#pragma once

#include <absl/time/clock.h>

#include "commands/disks/driver.h"
#include "commands/inspect/terminal.h"
#include "lib/base/text.h"
#include "proxy/config/values.h"
#include "state_options.h"

// What `resize` and `snapshot` share.
namespace shim {

inline Option TimeoutOption() {
  return {"--timeout", "DURATION", "Then fail, while the leader's shim goes on. Default: 1h"};
}

// Progress is shown unless JSON is asked for.
inline absl::StatusOr<disks::Patience> PatienceFor(const Arguments& arguments) {
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "1h"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));
  disks::Patience patience = {absl::Now() + *timeout};
  if (arguments.Has("--json")) return patience;
  patience.progress = [](const std::string& awaited) {
    const auto terminal = inspect::Terminal::OnStandardOutput();
    terminal.Line({{awaited, inspect::Tone::kFaint}});
    terminal.Flush();
  };
  return patience;
}

// A Swarm manager's shim learns of a new volume only at its next poll, so that is waited for.
inline absl::StatusOr<std::vector<inspect::Plugin>> InventoryWith(const Arguments& arguments,
                                                                  const std::string& volume) {
  const absl::Time start = absl::Now();
  const auto lags = [start](const inspect::Plugin& plugin) {
    const api::Shim& shim = plugin.shim();
    return shim.engine() == "swarm" && shim.has_seen() && admin::TimeOf(shim.seen()) < start;
  };
  for (;; absl::SleepFor(absl::Milliseconds(250))) {
    ASSIGN_OR_RETURN(auto plugins, InventoryFor(arguments));
    const absl::StatusOr<inspect::Found> found = inspect::FindVolume(plugins, volume);
    if (volume.empty() || (found.ok() && !found->volume->engine_id().empty()) ||
        std::ranges::none_of(plugins, lags) || absl::Now() - start > absl::Seconds(10))
      return plugins;
  }
}

inline bool IsNomads(const inspect::Plugin& plugin) { return plugin.shim().engine() == "nomad"; }

// Nomad has commands of its own for these. `first` is what to do before running it.
inline absl::Status ReferToNomad(const std::string& command, const std::string& first = "") {
  return absl::FailedPreconditionError("Nomad does this itself; " + first + "run: " + command);
}

// This host need not know a volume to name Nomad's command for it.
inline const inspect::Plugin& PluginOf(const std::vector<inspect::Plugin>& plugins,
                                       const absl::StatusOr<inspect::Found>& found) {
  return found.ok() ? *found->plugin : plugins.front();
}

struct Target {
  disks::Driver driver;
  swarm::Volume record;
};

inline absl::StatusOr<Target> TargetOf(const absl::StatusOr<inspect::Found>& found) {
  RETURN_IF_ERROR(found.status());
  ASSIGN_OR_RETURN(disks::Driver driver, disks::Driver::Of(found->plugin->shim()));
  absl::StatusOr<swarm::Volume> record = driver.Record(found->volume->engine_id());
  RETURN_IF_ERROR(base::Within(inspect::NameOf(*found->volume), record.status()));
  return Target{std::move(driver), *std::move(record)};
}

}  // namespace shim
