#include "commands/verify/verify.h"

#include "command.h"
#include "commands/verify/host_volume.h"
#include "commands/verify/local_shim.h"
#include "commands/verify/nomad_volume.h"
#include "commands/verify/swarm_volume.h"
#include "engines/swarm/api/objects.h"
#include "interrupts.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/system.h"
#include "proxy/config/profile.h"
#include "proxy/config/values.h"

namespace shim {
namespace {

using Volume = std::unique_ptr<verify::ScratchVolume>;

absl::StatusOr<Volume> InSwarm(const Arguments& arguments, verify::VolumeOptions options) {
  for (const std::string option : {"--secrets-file", "--image"}) {
    if (arguments.Has(option))
      return absl::InvalidArgumentError(option + " is for Nomad, and the engine here is Swarm");
  }
  options.driver = swarm_api::Tagged(options.driver);
  ASSIGN_OR_RETURN(auto secrets, arguments.Pairs("--secret"));
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", os::Environment()));
  if (const api::Report report = verify::ShimReport(options.driver);
      !report.shims().empty() && report.shims(0).standalone()) {
    RETURN_IF_ERROR(disks::CheckStoreIsInReach(report.shims(0)));
    if (!secrets.empty())
      return absl::InvalidArgumentError(
          "--secret needs a swarm: on this host, use the secrets file");
    return std::make_unique<verify::HostVolume>(std::move(options), std::move(endpoint),
                                                report.shims(0));
  }
  return std::make_unique<verify::SwarmVolume>(std::move(options), std::move(endpoint),
                                               std::move(secrets));
}

absl::StatusOr<Volume> InNomad(const Arguments& arguments, verify::VolumeOptions options) {
  if (arguments.Has("--secret"))
    return absl::InvalidArgumentError("--secret is for Swarm: on Nomad, give --secrets-file");
  verify::NomadOptions nomad = {.access = nomad_api::OperatorAccess(os::Environment()),
                                .image = arguments.Get("--image", "busybox:1")};
  if (!nomad.access.endpoint.ok())
    return absl::InvalidArgumentError(base::Why(nomad.access.endpoint.status()));
  if (const std::optional<std::string> file = arguments.Find("--secrets-file")) {
    ASSIGN_OR_RETURN(const config::Secrets secrets, config::ReadSecrets(*file));
    nomad.secrets = secrets.all;
  }
  return std::make_unique<verify::NomadVolume>(std::move(options), std::move(nomad));
}

absl::StatusOr<Volume> VolumeFor(const Arguments& arguments, std::vector<std::string>& warnings) {
  verify::VolumeOptions options = {.name = verify::NewVolumeName(),
                                   .driver = arguments.Get("DRIVER")};
  ASSIGN_OR_RETURN(options.parameters, arguments.Pairs("--opt"));
  warnings = verify::Isolate(options, verify::LocalPlaceOptions());
  const auto bytes = config::ParseSize(arguments.Get("--size", "0"));
  RETURN_IF_ERROR(base::Within("--size", bytes.status()));
  options.bytes = *bytes;
  const std::string engine = arguments.Has("--engine")
                                 ? arguments.Get("--engine")
                                 : verify::EngineOf(options.driver, os::Environment());
  if (engine == "swarm") return InSwarm(arguments, std::move(options));
  if (engine == "nomad") return InNomad(arguments, std::move(options));
  return absl::InvalidArgumentError("--engine: expected swarm or nomad");
}

absl::Status RunVerify(const Arguments& arguments) {
  const auto timeout = config::ParseDuration(arguments.Get("--timeout", "15m"));
  RETURN_IF_ERROR(base::Within("--timeout", timeout.status()));
  verify::Request request = {.timeout = *timeout, .interrupted = CatchInterrupts()};
  ASSIGN_OR_RETURN(const Volume volume, VolumeFor(arguments, request.warnings));
  const std::string& driver = volume->options().driver;
  const api::Report report = verify::ShimReport(driver);
  request.has_profile =
      !config::ProfileFor(report.shims().empty() ? driver : report.shims(0).plugin_name()).empty();
  for (const api::Shim& shim : report.shims()) {
    request.plugin_age =
        std::min(request.plugin_age, admin::TimeOf(shim.now()) - admin::TimeOf(shim.started()));
  }

  const auto terminal = inspect::Terminal::OnStandardOutput();
  const bool json = arguments.Has("--json");
  const api::Verified verified = verify::Verify(*volume, request, json ? nullptr : &terminal);
  if (json) terminal.Json(verified);
  if (!verified.error().empty()) return absl::FailedPreconditionError(verified.error());
  if (!json) terminal.Line({driver + " works."});
  return absl::OkStatus();
}

int RunVerifyTask(const Arguments& arguments) {
  const absl::StatusOr<verify::Finding> found = verify::RunTask(
      {arguments.Get("--expect"), arguments.Get("--write")}, arguments.Get("FOLDER"));
  if (found.ok()) return static_cast<int>(*found);
  return Exit(absl::UnknownError(base::Why(found.status())));
}

const bool kVerifyRegistered = Register(
    {.name = "verify",
     .summary = "Prove a plugin with a scratch volume, before data depends on it",
     .options = {{"DRIVER", "NAME",
                  "The plugin, as docker plugin ls or nomad plugin status names it", kRequired},
                 {"--opt", "KEY=VALUE", "An option of the volume in Swarm, or a parameter in Nomad",
                  kRepeats},
                 {"--secret", "KEY=SECRET", "Give the plugin this Swarm secret, by its name or ID",
                  kRepeats},
                 {"--secrets-file", "FILE", "On Nomad, the volume's secrets and mount flags"},
                 {"--image", "IMAGE", "On Nomad, an image with sh. Default: busybox:1"},
                 {"--engine", "swarm|nomad", "Default: the one that has the plugin"},
                 {"--size", "SIZE", "The volume's size. Default: the plugin's own"},
                 {"--timeout", "DURATION",
                  "Then fail, and clean up for at most as long again, or 2m. Default: 15m"},
                 {"--json", "", "Print JSON"}},
     .examples = {"csi-shim verify nfs --opt server=nas --opt share=/export",
                  "csi-shim verify ceph --size 1G --secrets-file /etc/csi-shim/secrets.toml"},
     .run = [](const Arguments& arguments) { return Exit(RunVerify(arguments)); }});

const bool kVerifyTaskRegistered =
    Register({.name = "verify-task",
              .summary = "Write files, or check them: the task that verify runs in Swarm",
              .options = {{"FOLDER", "FOLDER", "The volume", kRequired},
                          {"--expect", "TEXT", "What it holds; else it is new"},
                          {"--write", "TEXT", "What it is to hold"}},
              .hidden = true,
              .run = RunVerifyTask});

}  // namespace
}  // namespace shim
