#include "commands/wrap/wrap.h"

#include <absl/strings/ascii.h>
#include <poll.h>
#include <unistd.h>

#include <iostream>

#include "command.h"
#include "commands/rollout/node_job.h"
#include "commands/rollout/rollout.h"
#include "interrupts.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/system.h"
#include "proxy/config/values.h"
#include "version.h"

namespace shim {
namespace {

bool Confirm(const Arguments& arguments) {
  if (arguments.Has("--dry-run")) return false;
  if (arguments.Has("--yes") || isatty(STDIN_FILENO) == 0 || isatty(STDOUT_FILENO) == 0)
    return true;
  std::cout << "Go on? [y/N] " << std::flush;
  std::string answer;
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  if (poll(&input, 1, -1) < 0) return false;  // Unlike a read, this ends at Ctrl-C.
  std::getline(std::cin, answer);
  absl::AsciiStrToLower(&answer);
  return answer == "y" || answer == "yes";
}

absl::Status RollOut(const Arguments& arguments, wrap::Request request,
                     const wrap::Console& console) {
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "5m"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));
  return rollout::Run({.wrap = std::move(request),
                       .repository = arguments.Get("--registry"),
                       .binaries = arguments.All("--binary"),
                       .timeout = *timeout,
                       .version = Version(),
                       .confirm = [&] { return Confirm(arguments); },
                       .interrupted = CatchInterrupts()},
                      console);
}

absl::Status RunWrap(const Arguments& arguments) {
  for (const auto& [one, other] :
       {std::pair("--replace", "--undo"), std::pair("--docker-socket", "--no-docker-socket")}) {
    if (!arguments.Has(one) || !arguments.Has(other)) continue;
    return absl::InvalidArgumentError(std::string(one) + " cannot be given with " + other);
  }
  wrap::Request request{.source = arguments.Get("SOURCE"),
                        .name = arguments.Get("--name"),
                        .output = arguments.Get("--output"),
                        .options = {.profile = arguments.Get("--profile"),
                                    .config_file = arguments.Get("--config"),
                                    .mounts = arguments.All("--mount"),
                                    .settings = arguments.All("--setting"),
                                    .words = arguments.after_dashes},
                        .force = arguments.Has("--force"),
                        .environment = os::Environment()};
  if (arguments.Has("--replace")) request.action = wrap::Request::Action::kReplace;
  if (arguments.Has("--undo")) request.action = wrap::Request::Action::kUndo;
  if (arguments.Has("--docker-socket")) request.options.docker_socket = true;
  if (arguments.Has("--no-docker-socket")) request.options.docker_socket = false;
  const wrap::Console console = {std::cout, std::cerr, isatty(STDERR_FILENO) == 1};
  if (arguments.Has("--all-nodes")) return RollOut(arguments, std::move(request), console);
  for (const char* option : {"--registry", "--binary", "--timeout", "--dry-run", "--yes"}) {
    if (arguments.Has(option))
      return absl::InvalidArgumentError(std::string(option) + " is only for --all-nodes");
  }
  return wrap::Run(request, console);
}

const bool kWrapRegistered = Register({
    .name = "wrap",
    .summary = "Make a Docker managed plugin that has the shim in front of a CSI plugin",
    .options = {{"SOURCE", "TEXT",
                 "A local image, an installed plugin, or a folder with config.json and "
                 "rootfs/",
                 kRequired},
                {"--name", "NAME[:TAG]", "The plugin to create, or to replace if not SOURCE"},
                {"--profile", "NAME",
                 "A built-in profile, or none; else chosen by the source's name"},
                {"--config", "FILE", "A TOML file of settings, which is copied into the plugin"},
                {"--mount", "HOST-PATH:PATH[:ro]", "Give the plugin a folder or file of the host",
                 kRepeats},
                {"--setting", "NAME[=DEFAULT]",
                 "Add a variable for docker plugin set; a default is public", kRepeats},
                {"--no-docker-socket", "", "Do not mount Docker's socket in the plugin"},
                {"--docker-socket", "", "Mount it after all, in a plugin that was wrapped without"},
                {"--output", "DIR", "Write the plugin's folder, and create nothing in Docker"},
                {"--replace", "", "Swap the installed plugin, keeping its name and settings"},
                {"--undo", "", "Swap a wrapped plugin for the same plugin without the shim"},
                {"--force", "", "Go on although kept and imported disks could then be deleted"},
                {"--all-nodes", "", "On a manager: replace or undo on every node, one at a time"},
                {"--registry", "REPOSITORY",
                 "Carries the shim to the nodes. Default: that of the last time"},
                {"--binary", "FILE", "The csi-shim for the nodes that have another processor",
                 kRepeats},
                {"--timeout", "DURATION", "For each wait on a node. Default: 5m"},
                {"--dry-run", "", "Check every node and show the plan, but swap nothing"},
                {"--yes", "", "Do not ask before the plan is carried out"}},
    .after_dashes = "words to append to an image's entrypoint",
    .examples = {"csi-shim wrap nfs --replace --all-nodes --registry registry.example.com/csi-shim",
                 "csi-shim wrap nfsplugin:v4.11.0 --name nfs",
                 "csi-shim wrap example/csi:1.2 --name example --setting API_TOKEN -- --verbose",
                 "csi-shim wrap hetznercloud/hcloud-csi-driver:2.9.0-swarm --replace"},
    .run = [](const Arguments& arguments) { return Exit(RunWrap(arguments)); },
});

int RunWrapJob(const Arguments& arguments) {
  rollout::RunNodeJob(arguments.Get("ORDER"), Version(), CatchInterrupts(), {std::cout, std::cout});
  return 0;  // Its report has the outcome, and Swarm must not run it again.
}

const bool kWrapJobRegistered =
    Register({.name = "wrap-job",
              .summary = "Check or swap this node's plugin: the task of a job of wrap --all-nodes",
              .options = {{"ORDER", "JSON", "What to do", kRequired}},
              .hidden = true,
              .run = RunWrapJob});

}  // namespace
}  // namespace shim
