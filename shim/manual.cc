// The man page is made from the commands themselves, and so is never stale.

#include <absl/strings/str_replace.h>

#include <iostream>

#include "command.h"
#include "version.h"

namespace shim {
namespace {

std::string Roff(const std::string& text) {
  return "\\&" +
         absl::StrReplaceAll(
             text, {{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"…", "..."}, {"\n", " "}});
}

void WriteManSection(const Command& command) {
  std::cout << ".SS " << Roff(command.name) << "\n" << Roff(command.summary) << ".\n";
  for (const Option& option : command.options) {
    const bool flag = option.name.starts_with('-');
    std::cout << ".TP\n\\fB" << Roff(option.name) << "\\fR " << (flag ? Roff(option.value) : "")
              << "\n"
              << Roff(option.help) << "\n";
  }
  if (!command.after_dashes.empty()) {
    std::cout << ".TP\n\\fB\\-\\-\\fR ...\n" << Roff(command.after_dashes) << "\n";
  }
  if (!command.examples.empty()) std::cout << ".PP\nExamples:\n";
  for (const std::string& example : command.examples) {
    std::cout << ".IP\n" << Roff(example) << "\n";
  }
}

int WriteManPage(const Arguments& /*arguments*/) {
  std::cout << R"(.TH CSI\-SHIM 1 "" "csi-shim )" << Version() << R"("
.nh
.ad l
.SH NAME
csi\-shim \- a proxy between Docker Swarm or Nomad and any CSI plugin
.SH SYNOPSIS
.B csi\-shim
.I command
.RI [ option ...]
.SH DESCRIPTION
.B csi\-shim
sits on the socket between a container engine and a CSI plugin.
It puts the engine's calls in order, and frees the volumes that nothing uses.
A volume that something uses is never taken away.
.SH COMMANDS
)";
  for (const auto& [name, command] : Commands()) {
    if (!command.hidden) WriteManSection(command);
  }
  std::cout << R"(.SH ENVIRONMENT
Each option of
.B serve
is also a variable: \-\-state\-dir is CSI_SHIM_STATE_DIR.
DOCKER_HOST and NOMAD_ADDR, with their TLS variables, name the engines.
.SH EXIT STATUS
0 is success, 1 a failure, and 2 a wrong call or configuration.
.SH SEE ALSO
The manual in /usr/share/doc/csi\-shim.
)";
  return 0;
}

const bool kManualRegistered = Register({.name = "man-page", .hidden = true, .run = WriteManPage});

}  // namespace
}  // namespace shim
