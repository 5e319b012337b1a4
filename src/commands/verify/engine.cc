#include "commands/verify/engine.h"

#include "commands/verify/local_shim.h"
#include "engines/swarm/api/objects.h"
#include "lib/docker/client.h"

namespace shim::verify {
namespace {

bool DockerHas(const std::string& tagged, const std::map<std::string, std::string>& environment) {
  const absl::StatusOr<http::Endpoint> endpoint = docker::FindEndpoint("", environment);
  if (!endpoint.ok()) return false;
  const http::Json plugins = docker::Client(*endpoint).Get("/plugins").value_or(http::Json());
  return std::ranges::any_of(http::Items(plugins), [&](const http::Json& plugin) {
    return http::Text(plugin, {"Name"}) == tagged;
  });
}

}  // namespace

std::string EngineOf(const std::string& driver, std::map<std::string, std::string> environment) {
  const std::string tagged = swarm_api::Tagged(driver);
  bool uses_nomad = !environment["NOMAD_ADDR"].empty();
  bool nomad_has_it = false;
  for (const inspect::Plugin& plugin : LocalPlugins()) {
    // A ledger may have been left by an engine that is no longer used.
    if (!plugin.shim().running()) continue;
    if (plugin.shim().engine() == "swarm" && plugin.label() == tagged) return "swarm";
    if (plugin.shim().engine() != "nomad") continue;
    uses_nomad = true;
    nomad_has_it |= plugin.label() == driver;
  }
  return nomad_has_it || (uses_nomad && !DockerHas(tagged, environment)) ? "nomad" : "swarm";
}

}  // namespace shim::verify
