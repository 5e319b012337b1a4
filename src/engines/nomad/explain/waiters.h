#pragma once

#include "core/reconcile/stamps.h"
#include "engines/nomad/watcher.h"

namespace shim::nomad {

// A task group that has not started, and that asks for a volume which is this plugin's or nobody's.
struct Waiter {
  Unstarted unstarted;
  std::vector<VolumeName> volumes;
  std::vector<VolumeName> missing;  // Those that are not registered.
  absl::Time since;                 // By the shim's time.
  std::string earlier_failure;      // Of the allocation that it replaces, in Nomad's words.
};

// An allocation of the plugin's own job that has not become healthy.
struct FailedPlugin {
  JobName job;
  FailedStart start;
};

// Follows what waits to start. That can be the reason for a failover, but never its proof.
class Waiters {
 public:
  Waiters(Link& link, const Watcher& watcher) : link_(link), watcher_(watcher) {}

  async::Task<> Run();

  const std::vector<Waiter>& waiters() const { return waiters_; }
  const std::map<std::string, FailedPlugin>& failed_plugins() const { return failed_; }  // By node.

 private:
  struct Known {
    bool stopped = false;             // Its job may be run again.
    std::vector<VolumeName> volumes;  // None if it is no concern of this plugin.
    std::vector<VolumeName> missing;
    absl::Time read;
    std::optional<std::string> earlier_failure;
  };

  async::Task<absl::Status> Poll();
  async::Task<absl::StatusOr<Known>> Read(Unstarted unstarted, Known before);
  async::Task<> LookForFailedPlugins();

  Link& link_;
  const Watcher& watcher_;
  std::map<std::string, Known> known_;  // By the allocation's or evaluation's ID, and the group.
  std::vector<Waiter> waiters_;
  core::Stamps stamps_{link_.ledger};
  std::map<std::string, FailedPlugin> failed_;
  std::string last_node_;
};

}  // namespace shim::nomad
