#include "lib/process/supervisor.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <optional>

#include "lib/base/log.h"
#include "lib/base/status.h"
#include "lib/os/processes.h"
#include "lib/process/memory.h"

namespace shim::process {
namespace {

constexpr absl::Duration kLongestPause = absl::Seconds(2);
// The proxy keeps to the grace period by itself, and needs a moment more to close its files.
constexpr absl::Duration kProxyMargin = absl::Seconds(5);

absl::Duration Uptime() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC, &now);
  return absl::DurationFromTimespec(now);
}

class Supervisor {
 public:
  Supervisor(const Supervised& children, pid_t plugin) : children_(children), plugin_(plugin) {}

  int Run(const sigset_t& signals) {
    StartProxy();
    ShedStartupMemory();
    while (plugin_ != 0 || proxy_ != 0) {
      const timespec wait =
          absl::ToTimespec(std::clamp(alarm_ - Uptime(), absl::ZeroDuration(), absl::Hours(24)));
      const int signal = sigtimedwait(&signals, nullptr, &wait);
      if (signal == SIGCHLD) {
        Reap();
      } else if (signal == SIGTERM || signal == SIGINT) {
        Stop(signal);
      } else if (signal > 0 && signal != SIGPIPE && plugin_ != 0) {
        kill(plugin_, signal);
      }
      if (Uptime() >= alarm_) Ring();
    }
    return status_.value_or(0);
  }

 private:
  void StartProxy() {
    ++starts_;
    started_ = Uptime();
    proxy_ = ForkBound();
    if (proxy_ == 0) std::exit(children_.proxy(plugin_));
    if (proxy_ > 0) return;
    proxy_ = 0;
    alarm_ = Uptime() + kLongestPause;
  }

  void Reap() {
    int status = 0;
    for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
      if (child == proxy_) ProxyEnded(status);
      if (child == plugin_) PluginEnded(status);
    }
  }

  void ProxyEnded(int status) {
    proxy_ = 0;
    if (stop_signal_ == 0 && starts_ == 1 && WIFEXITED(status) && WEXITSTATUS(status) != 0) {
      status_ = WEXITSTATUS(status);
      stop_signal_ = SIGTERM;
    }
    if (stop_signal_ != 0) return StopPlugin();
    if (status != 0) children_.on_crash("proxy", status);
    base::Log("the proxy " + os::HowItEnded(status) + ": starting it again");
    const bool lasted = Uptime() - started_ > kLongestPause;
    pause_ = lasted ? absl::ZeroDuration()
                    : std::clamp(2 * pause_, absl::Milliseconds(10), kLongestPause);
    alarm_ = Uptime() + pause_;
  }

  void PluginEnded(int status) {
    plugin_ = 0;
    const int code = WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
    const bool as_asked = stop_signal_ != 0 && (code == 0 || code == 128 + stop_signal_);
    if (!as_asked && !status_) {
      base::Log("the plugin " + os::HowItEnded(status));
      status_ = code;
    }
    if (stop_signal_ == 0 && code != 0) children_.on_crash("plugin", status);
    if (stop_signal_ == 0) stop_signal_ = SIGTERM;
    if (proxy_ == 0) return;
    kill(proxy_, kPluginEndedSignal);
    alarm_ = Uptime() + kProxyMargin;
  }

  void Stop(int signal) {
    if (stop_signal_ != 0) return;
    stop_signal_ = signal;
    if (proxy_ == 0) return StopPlugin();
    kill(proxy_, SIGTERM);
    alarm_ = Uptime() + children_.grace + kProxyMargin;
  }

  void StopPlugin() {
    if (plugin_ != 0) kill(plugin_, stop_signal_);
    alarm_ = Uptime() + std::max(children_.grace, absl::Seconds(1));
  }

  void Ring() {
    alarm_ = absl::InfiniteDuration();
    if (stop_signal_ == 0) return StartProxy();
    if (const pid_t late = proxy_ != 0 ? proxy_ : plugin_; late != 0) kill(late, SIGKILL);
  }

  const Supervised& children_;
  pid_t plugin_;  // Each is 0 when there is none.
  pid_t proxy_ = 0;
  int starts_ = 0;
  absl::Duration started_;
  absl::Duration pause_;
  absl::Duration alarm_ = absl::InfiniteDuration();  // To start the proxy, or to kill a child.
  int stop_signal_ = 0;
  std::optional<int> status_;
};

}  // namespace

absl::StatusOr<int> Supervise(const Supervised& children) {
  std::signal(SIGCHLD, SIG_DFL);  // If it was inherited as ignored, no child could be waited for.
  sigset_t signals;
  sigemptyset(&signals);
  for (const int signal :
       {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGWINCH, SIGPIPE}) {
    sigaddset(&signals, signal);
  }
  sigprocmask(SIG_BLOCK, &signals, nullptr);
  ASSIGN_OR_RETURN(const pid_t plugin, Start(children.plugin));
  return Supervisor(children, plugin).Run(signals);
}

}  // namespace shim::process
