#include "lib/loop/loop.h"

#include <absl/time/clock.h>
#include <uv.h>

#include <algorithm>
#include <list>
#include <mutex>
#include <vector>

namespace shim::loop {

struct Loop::State {
  struct Signal {
    uv_signal_t handle{};
    std::function<void()> work;
  };

  uv_loop_t loop{};
  uv_async_t wake{};
  uv_timer_t timer{};
  std::list<Signal> signals;

  const absl::Time started = absl::Now();
  const uint64_t started_ticks = uv_hrtime();
  async::Executor executor{started};

  std::mutex mutex;
  std::vector<std::function<void()>> posted;

  static State& Of(uv_loop_t* loop) { return *static_cast<State*>(loop->data); }

  absl::Time Now() const { return started + absl::Nanoseconds(uv_hrtime() - started_ticks); }

  void Turn() {
    std::vector<std::function<void()>> batch;
    {
      const std::lock_guard lock(mutex);
      batch.swap(posted);
    }
    executor.Run(Now());
    for (const auto& work : batch) work();
    executor.Run(Now());

    const absl::Duration wait =
        std::clamp(executor.NextTimer() - Now(), absl::ZeroDuration(), absl::Hours(1));
    uv_update_time(&loop);
    uv_timer_start(
        &timer, [](uv_timer_t* handle) { Of(handle->loop).Turn(); },
        absl::ToInt64Milliseconds(wait) + 1, 0);
  }
};

Loop::Loop() : state_(std::make_unique<State>()) {
  uv_loop_init(&state_->loop);
  state_->loop.data = state_.get();
  uv_timer_init(&state_->loop, &state_->timer);
  uv_async_init(&state_->loop, &state_->wake,
                [](uv_async_t* handle) { State::Of(handle->loop).Turn(); });
}

Loop::~Loop() {
  uv_walk(
      &state_->loop, [](uv_handle_t* handle, void*) { uv_close(handle, nullptr); }, nullptr);
  uv_run(&state_->loop, UV_RUN_DEFAULT);
  uv_loop_close(&state_->loop);
}

async::Executor& Loop::executor() { return state_->executor; }

void Loop::Post(std::function<void()> work) {
  {
    const std::lock_guard lock(state_->mutex);
    state_->posted.push_back(std::move(work));
  }
  uv_async_send(&state_->wake);
}

void Loop::OnSignal(int signal, std::function<void()> work) {
  State::Signal& entry = state_->signals.emplace_back();
  entry.work = [this, work = std::move(work)] { Post(work); };
  uv_signal_init(&state_->loop, &entry.handle);
  entry.handle.data = &entry;
  uv_signal_start(
      &entry.handle,
      [](uv_signal_t* handle, int) { static_cast<State::Signal*>(handle->data)->work(); }, signal);
}

void Loop::Run() {
  uv_async_send(&state_->wake);
  uv_run(&state_->loop, UV_RUN_DEFAULT);
}

void Loop::Stop() {
  Post([this] { uv_stop(&state_->loop); });
}

}  // namespace shim::loop
