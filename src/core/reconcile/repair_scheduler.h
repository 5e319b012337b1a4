#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>

#include "lib/async/future.h"

namespace shim::core {

// How a repair ended, if not in an error.
enum class Outcome {
  kChanged,    // It changed something in the engine.
  kUnchanged,  // It only called the plugin, or a closer look found nothing to do.
};

using Repair = async::Task<absl::StatusOr<Outcome>>;

// For a repair that is one change in the engine.
Repair Change(async::Task<absl::Status> change);
Repair Change(const async::Future<absl::Status>& change);

// Decides when an engine's repairs run. A reconciler makes a pass over each view of the
// cluster, and names what it finds by a key of its choice. A key that a pass does not name is
// forgotten.
class RepairScheduler {
 public:
  struct Pacing {
    absl::Duration first_pause;
    absl::Duration longest_pause;
    absl::Duration longest_after_change;  // The engine accepts the change, and it does not help.
    // After FAILED_PRECONDITION, which means that something else has to end first.
    std::optional<absl::Duration> while_waiting;
  };

  RepairScheduler(async::Executor& executor, Pacing pacing)
      : executor_(executor), pacing_(pacing) {}

  // `seen` is when the view was asked for.
  void BeginPass(absl::Time seen);
  void EndPass();
  // When something that this pass named will be due.
  absl::Time next_due() const { return next_due_; }
  // The passes have been interrupted, so nothing is known to have lasted.
  void ForgetFindings() { findings_.clear(); }

  // Whether every pass for `duration` has found this.
  bool Lasted(const std::string& key, absl::Duration duration);
  absl::Time FirstFound(const std::string& key) const { return findings_.at(key).first; }

  // False while that repair runs, and for ever longer pauses after it.
  bool IsDue(const std::string& key);
  void Start(const std::string& key, Repair repair,
             std::function<void(const absl::StatusOr<Outcome>&)> on_end);

  // Of its last attempt.
  absl::Status ErrorOf(const std::string& key) const;
  bool IsRunning(const std::string& key) const {
    return repairs_.contains(key) && repairs_.at(key).running;
  }
  // Whether a repair whose key starts so is running or pausing.
  bool IsBusy(const std::string& prefix) const;
  // Ends when none is running, or after `limit`.
  async::Task<> AwaitIdle(absl::Duration limit);

 private:
  struct Finding {
    absl::Time first;
    int64_t pass = 0;
  };

  struct Attempts {
    bool running = false;
    absl::Duration pause;
    absl::Time not_before = absl::InfinitePast();
    absl::Time last_wanted;
    absl::Status error;
  };

  async::Task<> Run(std::string key, Repair repair,
                    std::function<void(const absl::StatusOr<Outcome>&)> on_end);

  async::Executor& executor_;
  const Pacing pacing_;
  int64_t pass_ = 0;
  absl::Time seen_;
  absl::Time next_due_;
  std::map<std::string, Finding> findings_;
  std::map<std::string, Attempts> repairs_;
  async::Signal ended_;
};

}  // namespace shim::core
