#include <csignal>
#include <iostream>

#include "command.h"
#include "lib/os/file.h"

namespace shim {
namespace {

// As a container's first process it gets only the signals that it asks for.
int RunHold(const Arguments& arguments) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigaddset(&stop, SIGINT);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
  int signal = 0;
  if (!arguments.Has("--print")) return sigwait(&stop, &signal);

  const timespec pause = {.tv_nsec = 100'000'000};
  for (std::string printed; sigtimedwait(&stop, nullptr, &pause) < 0;) {
    const std::string text = os::ReadFile(arguments.Get("--print"), 1 << 20).value_or("");
    if (text.ends_with('\n') && text != printed) std::cout << (printed = text) << std::flush;
  }
  return 0;
}

const bool kHold =
    Register({.name = "hold",
              .summary = "Wait until stopped: the task of a holder or a query in Swarm",
              .options = {{"--print", "FILE", "Print this file whenever it changes"}},
              .hidden = true,
              .run = RunHold});

}  // namespace
}  // namespace shim
