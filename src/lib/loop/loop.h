#pragma once

#include <functional>
#include <memory>

#include "lib/async/executor.h"

namespace shim::loop {

// The libuv loop that owns the core. Other threads reach the core only through Post.
class Loop {
 public:
  Loop();
  ~Loop();

  // Its time is the wall clock's at start-up plus the time since, so it never jumps.
  async::Executor& executor();

  // From any thread. `work` runs on the loop, in order, and the executor after it.
  void Post(std::function<void()> work);
  void OnSignal(int signal, std::function<void()> work);

  void Run();
  void Stop();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace shim::loop
