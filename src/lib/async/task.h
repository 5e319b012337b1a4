#pragma once

#include <coroutine>
#include <exception>
#include <optional>
#include <utility>

namespace shim::async {

class Executor;

namespace internal {

struct Frame {
  Executor* executor = nullptr;
  std::coroutine_handle<> caller;

  struct Return {
    bool await_ready() noexcept { return false; }
    template <typename Promise>
    std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> self) noexcept {
      const std::coroutine_handle<> next = self.promise().caller;
      return next ? next : std::noop_coroutine();
    }
    void await_resume() noexcept {}
  };

  std::suspend_always initial_suspend() noexcept { return {}; }
  Return final_suspend() noexcept { return {}; }
  void unhandled_exception() { std::terminate(); }
};

template <typename T>
struct Result {
  std::optional<T> value;
  void return_value(T result) { value.emplace(std::move(result)); }
  T Take() { return *std::move(value); }
};

template <>
struct Result<void> {
  void return_void() {}
  void Take() {}
};

}  // namespace internal

// A procedure that can wait. It starts when it is awaited or spawned, and is destroyed wherever it
// stands when its executor stops. A spawned task takes its parameters by value.
template <typename T = void>
class [[nodiscard]] Task {
 public:
  struct promise_type : internal::Frame, internal::Result<T> {
    Task get_return_object() { return Task(Handle::from_promise(*this)); }
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, nullptr)) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  bool await_ready() const noexcept { return false; }
  template <typename Promise>
  std::coroutine_handle<> await_suspend(std::coroutine_handle<Promise> caller) noexcept {
    handle_.promise().executor = caller.promise().executor;
    handle_.promise().caller = caller;
    return handle_;
  }
  T await_resume() { return handle_.promise().Take(); }

 private:
  friend class Executor;
  using Handle = std::coroutine_handle<promise_type>;
  explicit Task(Handle handle) : handle_(handle) {}

  Handle handle_;
};

}  // namespace shim::async
