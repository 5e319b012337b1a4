#include "commands/reach/relay.h"

#include <iostream>

#include "command.h"
#include "commands/reach/nomad_folders.h"

namespace shim {
namespace {

int RunRelay(const Arguments& arguments) {
  const absl::StatusOr<std::string> state_dir =
      arguments.Has("SCRIPT") ? reach::StateDirInScript(arguments.Get("SCRIPT"))
                              : arguments.Get("--state-dir");
  if (state_dir.ok()) reach::RunRelay(*reach::LocalFolder(*state_dir), std::cin, std::cout);
  return Exit(state_dir.status());
}

const bool kRelay = Register({.name = "relay",
                              .summary = "Answer a command on another host, through the engine",
                              .options = {{"SCRIPT", "", "The file that names the state folder"},
                                          {"--state-dir", "DIR", "Or the folder itself"}},
                              .hidden = true,
                              .run = RunRelay});

}  // namespace
}  // namespace shim
