#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "lib/async/executor.h"

namespace shim::async {

namespace internal {

using Waiters = std::vector<std::shared_ptr<Executor::Waiter>>;

// Suspends until `waiters` are woken or `limit` has passed.
class Suspend {
 public:
  Suspend(Waiters* waiters, absl::Duration limit) : waiters_(waiters), limit_(limit) {}
  Suspend(const Suspend&) = delete;
  Suspend& operator=(const Suspend&) = delete;
  ~Suspend() { waiter_->task = nullptr; }

  bool await_ready() const noexcept { return false; }
  template <typename Promise>
  void await_suspend(std::coroutine_handle<Promise> task) {
    waiter_->executor = task.promise().executor;
    waiter_->task = task;
    if (waiters_ != nullptr) {
      std::erase_if(*waiters_, [](const auto& waiter) { return !waiter->task; });
      waiters_->push_back(waiter_);
    }
    if (limit_ != absl::InfiniteDuration()) waiter_->executor->WakeAfter(limit_, waiter_);
  }
  void await_resume() const noexcept {}

 private:
  Waiters* waiters_;
  absl::Duration limit_;
  std::shared_ptr<Executor::Waiter> waiter_ = std::make_shared<Executor::Waiter>();
};

inline void WakeAll(Waiters& waiters) {
  for (const auto& waiter : std::exchange(waiters, {})) waiter->Wake();
}

}  // namespace internal

// A value that comes later. Copies share it. It may outlive the tasks that wait for it, and is
// resolved on their thread; they go on at the executor's next Run.
template <typename T = std::monostate>
class Future {
 public:
  static Future Ready(T value) {
    Future future;
    future.Resolve(std::move(value));
    return future;
  }

  // Only the first value counts.
  void Resolve(T value = {}) const {
    if (ready()) return;
    state_->value.emplace(std::move(value));
    internal::WakeAll(state_->waiters);
  }

  bool ready() const { return state_->value.has_value(); }
  const T& value() const { return *state_->value; }

  Task<T> operator co_await() const { return Await(state_); }

  // The value, or nothing if it takes longer than `limit`.
  Task<std::optional<T>> Within(absl::Duration limit) const { return AwaitWithin(state_, limit); }

 private:
  struct State {
    std::optional<T> value;
    internal::Waiters waiters;
  };

  static Task<T> Await(std::shared_ptr<State> state) {
    internal::Suspend suspend(&state->waiters, absl::InfiniteDuration());
    if (!state->value) co_await suspend;
    co_return *state->value;
  }

  static Task<std::optional<T>> AwaitWithin(std::shared_ptr<State> state, absl::Duration limit) {
    internal::Suspend suspend(&state->waiters, limit);
    if (!state->value) co_await suspend;
    co_return state->value;
  }

  std::shared_ptr<State> state_ = std::make_shared<State>();
};

// Wakes those who wait now; they then check what they were waiting for.
class Signal {
 public:
  void Notify() { internal::WakeAll(waiters_); }

  Task<> Wait(absl::Duration limit = absl::InfiniteDuration()) {
    internal::Suspend suspend(&waiters_, limit);
    co_await suspend;
  }

 private:
  internal::Waiters waiters_;
};

inline Task<> Sleep(absl::Duration duration) {
  internal::Suspend suspend(nullptr, duration);
  co_await suspend;
}

template <typename T>
Task<> ResolveWith(Task<T> task, Future<T> future) {
  T result = co_await task;
  future.Resolve(std::move(result));
}

// Runs `task` by itself, for a caller that has to return a future.
template <typename T>
Future<T> Begin(Executor& executor, Task<T> task) {
  Future<T> future;
  executor.Spawn(ResolveWith(std::move(task), future));
  return future;
}

}  // namespace shim::async
