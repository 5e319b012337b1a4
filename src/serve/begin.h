#pragma once

#include "flow/future.h"

namespace shim::serve {

template <typename T>
flow::Task<> ResolveWith(flow::Task<T> task, flow::Future<T> future) {
  T result = co_await task;
  future.Resolve(std::move(result));
}

// Runs `task` by itself, for a port that has to return a future.
template <typename T>
flow::Future<T> Begin(flow::Executor& executor, flow::Task<T> task) {
  flow::Future<T> future;
  executor.Spawn(ResolveWith(std::move(task), future));
  return future;
}

}  // namespace shim::serve
