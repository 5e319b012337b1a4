#include "commands/verify/local_shim.h"

#include <absl/strings/str_cat.h>

#include "commands/reach/finder.h"
#include "engines/swarm/api/objects.h"
#include "lib/docker/client.h"
#include "lib/os/system.h"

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

std::vector<inspect::Plugin> LocalPlugins(inspect::Scope scope) {
  static reach::Finder finder({.environment = os::Environment()});
  return inspect::TakeInventory(finder.Find().value_or(reach::Folders()), scope)
      .value_or(std::vector<inspect::Plugin>());
}

std::vector<std::string> LocalPlaceOptions() {
  std::vector<std::string> keys;
  for (const inspect::Plugin& plugin : LocalPlugins()) {
    for (const api::Shim& shim : plugin.report.shims()) {
      for (const std::string& key : shim.offers().place_options()) keys.push_back(key);
    }
  }
  return keys;
}

api::Report ShimReport(const std::string& driver, inspect::Scope scope) {
  const std::vector<inspect::Plugin> plugins = LocalPlugins(scope);
  const auto own = std::ranges::find(plugins, driver, &inspect::Plugin::label);
  return own == plugins.end() ? api::Report() : own->report;
}

std::string ShimObstacle(const std::string& engine, const VolumeOptions& volume,
                         const std::string& csi_id, bool lasting) {
  const api::Report report = ShimReport(volume.driver);
  for (const api::Wait& wait : report.waits()) {
    if (wait.volume() != volume.name || (lasting && (!wait.stuck() || wait.error().empty())))
      continue;
    if (!wait.error().empty()) return wait.error();
    if (wait.engine_says().empty()) return wait.text();
    return absl::StrCat(wait.text(), " (", engine, " says: ", wait.engine_says(), ")");
  }
  for (const api::Failure& failure : report.failures()) {
    if (!csi_id.empty() && failure.volume_id() == csi_id && (failure.lasting() || !lasting))
      return failure.error();
  }
  for (const api::Volume& known : report.volumes()) {
    if (!lasting && known.name() == volume.name && !known.outlook().empty())
      return known.outlook(0).text();
  }
  return "";
}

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
