#include "verify/verify.h"

#include <csignal>

#include "base/status.h"
#include "base/text.h"
#include "command.h"
#include "config/values.h"
#include "engines/swarm/api/objects.h"
#include "os/file.h"
#include "os/system.h"

namespace shim {
namespace {

volatile std::sig_atomic_t interrupted = 0;

// The first signal ends the steps and begins the clean-up. A second one ends the process.
void CatchInterrupts() {
  struct sigaction action {};
  action.sa_handler = [](int) { interrupted = 1; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) sigaction(signal, &action, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
}

absl::StatusOr<std::map<std::string, std::string>> Pairs(const Arguments& arguments,
                                                         const std::string& option) {
  std::map<std::string, std::string> pairs;
  for (const std::string& pair : arguments.All(option)) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos)
      return absl::InvalidArgumentError(option + ": expected KEY=VALUE");
    pairs[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return pairs;
}

absl::Status RunVerify(const Arguments& arguments) {
  verify::Request request = {.volume = {.driver = swarm_api::Tagged(arguments.Get("DRIVER"))},
                             .interrupted = [] { return interrupted != 0; }};
  ASSIGN_OR_RETURN(request.volume.parameters, Pairs(arguments, "--opt"));
  ASSIGN_OR_RETURN(request.volume.secrets, Pairs(arguments, "--secret"));
  const auto bytes = config::ParseSize(arguments.Get("--size", "0"));
  RETURN_IF_ERROR(base::Within("--size", bytes.status()));
  request.volume.bytes = *bytes;
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "5m"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));
  request.timeout = *timeout;
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", os::Environment()));

  CatchInterrupts();
  const auto terminal = cli::Terminal::OnStandardOutput();
  const bool json = arguments.Has("--json");
  const api::Verified verified =
      verify::Verify(docker::Client(std::move(endpoint)), request, json ? nullptr : &terminal);
  if (json) terminal.Json(verified);
  if (!verified.error().empty()) return absl::FailedPreconditionError(verified.error());
  if (!json) terminal.Line({request.volume.driver + " works."});
  return absl::OkStatus();
}

absl::Status RunVerifyTask(const Arguments& arguments) {
  const std::string file = arguments.Get("FILE");
  if (arguments.Get("ACTION") == "write") return os::WriteFile(file, arguments.Get("TEXT"));
  const absl::StatusOr<std::string> text = os::ReadFile(file, 1 << 10);
  if (absl::IsNotFound(text.status()) || (text.ok() && *text != arguments.Get("TEXT"))) {
    return absl::DataLossError("what was written is not there, so this node got other storage");
  }
  return text.status();
}

const bool kVerifyRegistered =
    Register({.name = "verify",
              .summary = "Prove a Swarm plugin with a scratch volume, before data depends on it",
              .options = {{"DRIVER", "NAME", "The plugin, as docker plugin ls names it", true},
                          {"--opt", "KEY=VALUE",
                           "An option of the volume, as for docker volume create", false, true},
                          {"--secret", "KEY=SECRET",
                           "Give the plugin this Swarm secret, by its name or ID", false, true},
                          {"--size", "SIZE", "The volume's size. Default: the plugin's own"},
                          {"--timeout", "DURATION", "Then fail, and clean up. Default: 5m"},
                          {"--json", "", "Print JSON"}},
              .examples = {"csi-shim verify nfs --opt server=nas --opt share=/export"},
              .run = [](const Arguments& arguments) { return Exit(RunVerify(arguments)); }});

const bool kVerifyTaskRegistered =
    Register({.name = "verify-task",
              .summary = "Write a file, or check it: the task that verify runs in Swarm",
              .options = {{"ACTION", "write|read", "", true},
                          {"FILE", "FILE", "", true},
                          {"TEXT", "TEXT", "", true}},
              .hidden = true,
              .run = [](const Arguments& arguments) { return Exit(RunVerifyTask(arguments)); }});

}  // namespace
}  // namespace shim
