#pragma once

#include <csignal>
#include <functional>

namespace shim {

// The first signal is only noted, so that a command can clean up. A second one ends the process.
// The result tells whether one has come.
inline std::function<bool()> CatchInterrupts() {
  static volatile std::sig_atomic_t interrupted = 0;
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM}) sigaction(signal, &action, nullptr);
  const bool under_nohup = std::signal(SIGHUP, SIG_IGN) == SIG_IGN;
  if (!under_nohup) sigaction(SIGHUP, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  return [] { return interrupted != 0; };
}

}  // namespace shim
