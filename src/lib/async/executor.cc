#include "lib/async/executor.h"

namespace shim::async {

void Executor::Waiter::Wake() {
  if (!task) return;
  executor->ready_.push_back(std::exchange(task, nullptr));
  if (timer) executor->timers_.erase(*timer);
}

void Executor::Spawn(Task<> task) {
  const uint64_t id = next_id_++;
  Task<> root = Own(std::move(task), id);
  root.handle_.promise().executor = this;
  ready_.emplace_back(root.handle_);
  tasks_.emplace(id, std::move(root));
}

Task<> Executor::Own(Task<> task, uint64_t id) {
  co_await task;
  finished_.push_back(id);
}

void Executor::Run(absl::Time now) {
  Advance(now);
  while (!ready_.empty() || NextTimer() <= now_) {
    if (ready_.empty()) {
      const std::shared_ptr<Waiter> due = timers_.begin()->second;
      timers_.erase(timers_.begin());
      due->Wake();
      continue;
    }
    const std::coroutine_handle<> task = ready_.front();
    ready_.pop_front();
    task.resume();
    for (const uint64_t id : std::exchange(finished_, {})) tasks_.erase(id);
  }
}

absl::Time Executor::NextTimer() const {
  if (!ready_.empty()) return now_;
  return timers_.empty() ? absl::InfiniteFuture() : timers_.begin()->first.first;
}

void Executor::Stop() {
  while (!tasks_.empty()) tasks_.extract(tasks_.begin());
  ready_.clear();
  timers_.clear();
}

void Executor::WakeAfter(absl::Duration wait, const std::shared_ptr<Waiter>& waiter) {
  waiter->timer = {now_ + wait, next_id_++};
  timers_.emplace(*waiter->timer, waiter);
}

}  // namespace shim::async
