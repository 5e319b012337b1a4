#pragma once

#include "lib/async/future.h"

namespace shim::serve {

template <typename T>
async::Task<> ResolveWith(async::Task<T> task, async::Future<T> future) {
  T result = co_await task;
  future.Resolve(std::move(result));
}

// Runs `task` by itself, for a port that has to return a future.
template <typename T>
async::Future<T> Begin(async::Executor& executor, async::Task<T> task) {
  async::Future<T> future;
  executor.Spawn(ResolveWith(std::move(task), future));
  return future;
}

}  // namespace shim::serve
