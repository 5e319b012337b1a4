#include <csignal>

#include "command.h"

namespace shim {
namespace {

// As a container's first process it gets only the signals that it asks for.
int RunHold(const Arguments& /*arguments*/) {
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  sigaddset(&stop, SIGINT);
  sigprocmask(SIG_BLOCK, &stop, nullptr);
  int signal = 0;
  return sigwait(&stop, &signal);
}

const bool kHold = Register({.name = "hold",
                             .summary = "Do nothing until stopped: the task of a holder in Swarm",
                             .hidden = true,
                             .run = RunHold});

}  // namespace
}  // namespace shim
