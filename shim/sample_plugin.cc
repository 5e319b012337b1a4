#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "command.h"
#include "commands/sample/plugin.h"
#include "lib/base/status.h"
#include "lib/os/socket.h"
#include "lib/os/system.h"

namespace shim {
namespace {

struct SampleSwitch {
  const char* flag;
  bool sample::Options::*field;
  const char* help;
};

constexpr std::array<SampleSwitch, 19> kSampleSwitches = {{
    {"--lax", &sample::Options::lax, "Carry out calls that are out of order, and only log them"},
    {"--make-staging", &sample::Options::make_staging, "Create a missing staging folder"},
    {"--device-names", &sample::Options::device_names,
     "Pick device names as a cloud does, so that two controllers can collide"},
    {"--not-idempotent", &sample::Options::not_idempotent, "Make a new volume for every create"},
    {"--short-names", &sample::Options::short_names,
     "Go by only the first 16 bytes of a volume's name"},
    {"--local-disk", &sample::Options::local_disk,
     "Mount a new, empty folder for a volume that it does not have"},
    {"--offline-expand", &sample::Options::offline_expand, "Grow only volumes that are detached"},
    {"--ignore-source", &sample::Options::ignore_source,
     "Make an empty volume for a restore or a clone"},
    {"--reformat", &sample::Options::reformat, "Empty a volume each time that it is staged"},
    {"--copy-drops-owners", &sample::Options::copy_drops_owners,
     "Give all files of a restore or a clone to root"},
    {"--copy-in-place", &sample::Options::copy_in_place,
     "Put a restore or a clone into its source volume's own folder"},
    {"--grown-stage-fails", &sample::Options::grown_stage_fails,
     "Fail to stage a volume once it has been grown"},
    {"--basic", &sample::Options::basic, "Offer no snapshots, clones, expansion or usage"},
    {"--no-attach", &sample::Options::no_attach, "Have no attach step"},
    {"--no-stage", &sample::Options::no_stage, "Have no stage step"},
    {"--no-mounts", &sample::Options::no_mounts, "Only keep records, as it does without root"},
    {"--no-controller", &sample::Options::no_controller, "Leave out the controller service"},
    {"--no-node", &sample::Options::no_node, "Leave out the node service"},
    {"--no-log", &sample::Options::no_log, "Keep no log of calls"},
}};

std::string SampleVariable(const std::string& flag) {
  return "SAMPLE_" + absl::AsciiStrToUpper(absl::StrReplaceAll(flag.substr(2), {{"-", "_"}}));
}

absl::StatusOr<sample::Options> SampleOptions(const Arguments& arguments) {
  std::map<std::string, std::string> variables = os::Environment();
  const auto value = [&](const std::string& flag, const std::string& fallback = "") {
    const std::string text = arguments.Get(flag, variables[SampleVariable(flag)]);
    return text.empty() ? fallback : text;
  };
  sample::Options options = {.root = value("--root", "/var/tmp/csi-shim-sample"),
                             .node_id = value("--node-id", os::HostName()),
                             .faults = value("--faults"),
                             .secret = value("--secret"),
                             .zone = value("--zone"),
                             .serve_disks = value("--serve-disks"),
                             .disk_server = value("--disk-server")};
  for (const SampleSwitch& each : kSampleSwitches) {
    const std::string text = arguments.Has(each.flag) ? "true" : value(each.flag, "false");
    if (!absl::SimpleAtob(text, &(options.*each.field))) {
      return absl::InvalidArgumentError(SampleVariable(each.flag) + " is \"" + text +
                                        "\", and must be true or false");
    }
  }
  options.no_mounts |= geteuid() != 0;
  return options;
}

absl::Status RunSamplePlugin(const Arguments& arguments) {
  const std::string endpoint = arguments.Get("--endpoint", os::Environment()["CSI_ENDPOINT"]);
  if (endpoint.empty()) return absl::InvalidArgumentError("give --endpoint or set CSI_ENDPOINT");
  ASSIGN_OR_RETURN(const std::string socket, os::SocketPath(endpoint));
  ASSIGN_OR_RETURN(const sample::Options options, SampleOptions(arguments));

  // Blocked before any thread starts, so that all of them inherit that.
  sigset_t endings;
  sigemptyset(&endings);
  sigaddset(&endings, SIGTERM);
  sigaddset(&endings, SIGINT);
  pthread_sigmask(SIG_BLOCK, &endings, nullptr);
  ASSIGN_OR_RETURN(const auto plugin, sample::Plugin::Listen(socket, options));
  int ending = 0;
  sigwait(&endings, &ending);
  return absl::OkStatus();
}

Command SamplePluginCommand() {
  Command command = {
      .name = "sample-plugin",
      .summary = "Run a strict CSI plugin over local folders, for demos and tests",
      .options = {{"--root", "DIR", "Its storage; plugins that share it act as one system"},
                  {"--node-id", "ID", "Default: the host's name"},
                  {"--faults", "RULES", "Delays and failures; it also obeys the file DIR/faults"},
                  {"--secret", "KEY=VALUE", "Refuse calls that lack this secret"},
                  {"--zone", "NAME", "Report a topology, with this node in that zone"},
                  {"--serve-disks", "IP:PORT", "Serve its volumes there, as disks with ext4"},
                  {"--disk-server", "IP:PORT", "Use the disks of that server, and no folders"}},
      .examples = {"csi-shim sample-plugin --endpoint /tmp/csi.sock --root /tmp/volumes",
                   "csi-shim sample-plugin --faults 'NodeStageVolume delay=2s; CreateVolume "
                   "fail=UNAVAILABLE times=3'"},
      .run = [](const Arguments& arguments) { return Exit(RunSamplePlugin(arguments)); }};
  for (const SampleSwitch& each : kSampleSwitches)
    command.options.push_back({each.flag, "", each.help});
  for (Option& option : command.options) option.help += " (" + SampleVariable(option.name) + ")";
  command.options.insert(command.options.begin(),
                         {"--endpoint", "SOCKET", "Where to listen (CSI_ENDPOINT)"});
  return command;
}

const bool kSamplePluginRegistered = Register(SamplePluginCommand());

}  // namespace
}  // namespace shim
