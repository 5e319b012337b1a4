#pragma once

#include <atomic>
#include <chrono>
#include <csignal>
#include <functional>

namespace shim {

// The first signal is only noted, so that a command can clean up. A later one ends the process, but
// not one that follows at once, because timeout(1) and a hang-up each send two. The result tells
// whether one has come.
inline std::function<bool()> CatchInterrupts() {
  using Clock = std::chrono::steady_clock;
  static std::atomic<Clock::time_point> first = Clock::time_point::max();
  struct sigaction action {};
  action.sa_handler = [](int signal) {
    first = std::min(first.load(), Clock::now());
    if (Clock::now() - first.load() < std::chrono::milliseconds(500)) return;
    std::signal(signal, SIG_DFL);
    std::raise(signal);
  };
  action.sa_flags = SA_RESTART;
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return [] { return first.load() != Clock::time_point::max(); };
}

}  // namespace shim
