#pragma once

#include <absl/time/time.h>

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "lib/async/task.h"

namespace shim::async {

// Runs tasks one at a time, in a repeatable order. It has no thread and no clock: its owner calls
// Run with the time after anything has happened, and again at NextTimer.
class Executor {
 public:
  // One suspended task. Whatever comes first, a future or a timer, resumes it.
  struct Waiter {
    Executor* executor = nullptr;
    std::coroutine_handle<> task;  // Null once woken or destroyed.
    std::optional<std::pair<absl::Time, uint64_t>> timer;
    void Wake();
  };

  explicit Executor(absl::Time now) : now_(now) {}
  Executor(const Executor&) = delete;
  Executor& operator=(const Executor&) = delete;
  ~Executor() { Stop(); }

  absl::Time Now() const { return now_; }
  void Spawn(Task<> task);

  // Moves the time on to `now` and runs until every task waits.
  void Run(absl::Time now);
  absl::Time NextTimer() const;
  // Only moves the time on.
  void Advance(absl::Time now) { now_ = std::max(now_, now); }

  // Destroys all tasks. Call it before destroying anything that they refer to.
  void Stop();

  void WakeAfter(absl::Duration wait, const std::shared_ptr<Waiter>& waiter);

 private:
  Task<> Own(Task<> task, uint64_t id);

  absl::Time now_;
  uint64_t next_id_ = 0;
  std::deque<std::coroutine_handle<>> ready_;
  std::map<std::pair<absl::Time, uint64_t>, std::shared_ptr<Waiter>> timers_;
  std::map<uint64_t, Task<>> tasks_;
  std::vector<uint64_t> finished_;
};

}  // namespace shim::async
