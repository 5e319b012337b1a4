#pragma once

#include <absl/time/time.h>

#include <csignal>
#include <functional>

#include "lib/process/program.h"

namespace shim::process {

// Tells the proxy that the plugin has ended, so that there is nothing to wait for.
inline constexpr int kPluginEndedSignal = SIGUSR1;

struct Supervised {
  Program plugin;
  // Runs in a child, with the signals blocked, and returns that child's exit status. One that
  // dies is replaced. If the first exits with a failure, it has said why, and all ends.
  std::function<int(pid_t plugin)> proxy;
  absl::Duration grace;  // For each child, between SIGTERM and SIGKILL.
  // The "proxy" or the "plugin" has failed without being asked to end. `status` is wait's.
  std::function<void(const char* process, int status)> on_crash;
};

// Runs both until the plugin ends, and returns the status to exit with. It forks, so the process
// must have no other thread. As process 1 it reaps orphans.
//
// SIGTERM and SIGINT end the proxy and then the plugin. Other signals go to the plugin.
absl::StatusOr<int> Supervise(const Supervised& children);

}  // namespace shim::process
