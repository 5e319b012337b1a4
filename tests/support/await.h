#pragma once

#include "lib/async/future.h"
#include "lib/loop/loop.h"

namespace shim::test {

template <typename T>
async::Task<> StopWhenReady(async::Future<T> future, loop::Loop& loop) {
  [[maybe_unused]] const T result = co_await future;
  loop.Stop();
}

// Runs the loop until the future has its value.
template <typename T>
T Await(loop::Loop& loop, async::Future<T> future) {
  loop.Post([&] { loop.executor().Spawn(StopWhenReady(future, loop)); });
  loop.Run();
  return future.value();
}

}  // namespace shim::test
