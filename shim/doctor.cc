#include "commands/inspect/doctor.h"

#include "lib/docker/client.h"
#include "lib/os/file.h"
#include "lib/os/system.h"
#include "state_options.h"

namespace shim {
namespace {

// A named state folder may have nothing to do with this host's Docker.
absl::StatusOr<std::optional<http::Endpoint>> DockerToAsk(const Arguments& arguments) {
  auto variables = os::Environment();
  const bool named = !variables["DOCKER_HOST"].empty() || !variables["DOCKER_CONTEXT"].empty();
  if (!named && NamedStateDir(arguments)) return std::nullopt;
  // A context that cannot be used must not keep this host from being examined.
  if (!named && !docker::FindEndpoint("", variables).ok()) variables["DOCKER_CONTEXT"] = "default";
  ASSIGN_OR_RETURN(http::Endpoint endpoint, docker::FindEndpoint("", variables));
  if (!named && endpoint.host.empty() && !os::Exists(endpoint.socket_path)) return std::nullopt;
  return endpoint;
}

absl::Status RunDoctor(const Arguments& arguments) {
  ASSIGN_OR_RETURN(const std::optional<http::Endpoint> docker, DockerToAsk(arguments));
  const api::Findings findings =
      inspect::Doctor(InventoryFor(arguments, ScopeOf(arguments)), docker);
  const auto terminal = inspect::Terminal::OnStandardOutput();
  arguments.Has("--json") ? terminal.Json(findings) : inspect::PrintFindings(terminal, findings);
  for (const api::Finding& finding : findings.findings()) {
    if (finding.level() != Name(admin::Level::kProblem)) continue;
    return absl::FailedPreconditionError(finding.text());
  }
  return absl::OkStatus();
}

const bool kDoctorRegistered = RegisterSurveying(
    {.name = "doctor",
     .summary = "Check that the engine, the plugin and their set-up are going to work",
     .examples = {"csi-shim doctor",
                  "csi-shim doctor --json | jq '.findings[] | select(.level == \"problem\")'"}},
    RunDoctor);

}  // namespace
}  // namespace shim
