#pragma once

#include <functional>
#include <mutex>

#include "lib/loop/loop.h"

namespace shim::serve {

// The way to the loop for threads that may outlive it: gRPC's, and those stuck on a dead mount.
class Mailbox {
 public:
  explicit Mailbox(loop::Loop& loop) : loop_(&loop) {}

  // Dropped after Close.
  void Post(std::function<void()> work) {
    const std::lock_guard lock(mutex_);
    if (loop_ != nullptr) loop_->Post(std::move(work));
  }

  void Close() {
    const std::lock_guard lock(mutex_);
    loop_ = nullptr;
  }

 private:
  std::mutex mutex_;
  loop::Loop* loop_;
};

}  // namespace shim::serve
