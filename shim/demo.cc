#include "commands/demo/demo.h"

#include "command.h"
#include "lib/base/text.h"

namespace shim {
namespace {

int RunDemo(const Arguments& /*arguments*/) {
  return Exit(base::Within("the demo failed", demo::Run(inspect::Terminal::OnStandardOutput())));
}

const bool kDemoRegistered =
    Register({.name = "demo",
              .summary = "Show a volume that Swarm leaves stuck, and its cure; needs no Docker",
              .examples = {"csi-shim demo"},
              .run = RunDemo});

}  // namespace
}  // namespace shim
