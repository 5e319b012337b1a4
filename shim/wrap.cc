#include "wrap/wrap.h"

#include <unistd.h>

#include <iostream>

#include "command.h"
#include "os/system.h"

namespace shim {
namespace {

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
                        .environment = os::Environment()};
  if (arguments.Has("--replace")) request.action = wrap::Request::Action::kReplace;
  if (arguments.Has("--undo")) request.action = wrap::Request::Action::kUndo;
  if (arguments.Has("--docker-socket")) request.options.docker_socket = true;
  if (arguments.Has("--no-docker-socket")) request.options.docker_socket = false;
  return wrap::Run(request, {std::cout, std::cerr, isatty(STDERR_FILENO) == 1});
}

const bool kWrapRegistered = Register({
    .name = "wrap",
    .summary = "Make a Docker managed plugin that has the shim in front of a CSI plugin",
    .options = {{.name = "SOURCE",
                 .value = "TEXT",
                 .help = "A local image, an installed plugin, or a folder with config.json and "
                         "rootfs/",
                 .required = true},
                {"--name", "NAME[:TAG]", "The plugin to create, or to replace if not SOURCE"},
                {"--profile", "NAME",
                 "A built-in profile, or none; else chosen by the source's name"},
                {"--config", "FILE", "A TOML file of settings, which is copied into the plugin"},
                {.name = "--mount",
                 .value = "HOST-PATH:PATH[:ro]",
                 .help = "Give the plugin a folder or file of the host",
                 .repeats = true},
                {.name = "--setting",
                 .value = "NAME[=DEFAULT]",
                 .help = "Add a variable for docker plugin set; a default is public",
                 .repeats = true},
                {"--no-docker-socket", "", "Do not mount Docker's socket in the plugin"},
                {"--docker-socket", "", "Mount it after all, in a plugin that was wrapped without"},
                {"--output", "DIR", "Write the plugin's folder, and create nothing in Docker"},
                {"--replace", "", "Swap the installed plugin, keeping its name and settings"},
                {"--undo", "", "Swap a wrapped plugin for the same plugin without the shim"}},
    .after_dashes = "words to append to an image's entrypoint",
    .examples = {"csi-shim wrap nfsplugin:v4.11.0 --name nfs",
                 "csi-shim wrap example/csi:1.2 --name example --setting API_TOKEN -- --verbose",
                 "csi-shim wrap hetznercloud/hcloud-csi-driver:2.9.0-swarm --replace"},
    .run = [](const Arguments& arguments) { return Exit(RunWrap(arguments)); },
});

}  // namespace
}  // namespace shim
