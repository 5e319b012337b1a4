#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "lib/async/future.h"
#include "lib/loop/loop.h"

namespace shim::loop {

// A thread for work that blocks. Each disk or API has its own, so that one that hangs holds up no
// other. Destroying it waits for the work that has begun, and drops the rest.
class Worker {
 public:
  explicit Worker(Loop& loop) : loop_(loop) {}
  ~Worker();

  // From the loop. Runs `work` after all earlier work, and resolves on the loop with its result.
  template <typename Work>
  auto Do(Work work) -> async::Future<decltype(work())> {
    async::Future<decltype(work())> future;
    Add([this, future, work = std::move(work)]() mutable {
      loop_.Post([future = std::move(future), result = work()]() mutable {
        future.Resolve(std::move(result));
      });
    });
    return future;
  }

 private:
  void Add(std::function<void()> work);
  void Serve();

  Loop& loop_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::function<void()>> queue_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace shim::loop
