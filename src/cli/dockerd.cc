#include "cli/dockerd.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <set>

#include "base/text.h"
#include "cli/terminal.h"
#include "cli/versions.h"
#include "docker/client.h"

namespace shim::cli {
namespace {

bool IsCsiPlugin(const http::Json& plugin) {
  return absl::StrContains(http::Dump(http::At(plugin, {"Config", "Interface", "Types"})), "csi");
}

// Returns the names of the CSI plugins.
std::set<std::string> ExaminePlugins(const docker::Client& docker, api::Findings& findings) {
  std::set<std::string> names;
  const auto listed = docker.List("/plugins", "", [&](const http::Json& plugin) {
    if (!IsCsiPlugin(plugin)) return;
    const std::string name = http::Text(plugin, {"Name"});
    names.insert(name);
    if (!http::Flag(plugin, {"Enabled"})) {
      admin::Add(findings, admin::Level::kWarning, "plugin", "the plugin " + name + " is disabled",
                 "docker plugin enable " + Quoted(name));
    }
    if (!absl::StrContains(http::Dump(http::At(plugin, {"Config", "Entrypoint"})), "csi-shim")) {
      admin::Add(findings, admin::Level::kNote, "plugin", "the plugin " + name + " has no shim",
                 "see csi-shim wrap --help");
    }
  });
  if (!listed.ok()) {
    admin::Add(findings, admin::Level::kWarning, "plugin",
               "Docker does not list its plugins: " + base::Why(listed.status()), "read its log");
  }
  return names;
}

void ExamineDriverNames(const docker::Client& docker, const std::set<std::string>& plugins,
                        api::Findings& findings) {
  int tagged = 0;
  const auto listed = docker.List("/volumes", "Volumes", [&](const http::Json& volume) {
    if (!http::At(volume, {"ClusterVolume"}).is_object()) return;
    const std::string driver = http::Text(volume, {"Driver"});
    if (driver.find(':', driver.rfind('/') + 1) != std::string::npos) {
      ++tagged;
      return;
    }
    const auto installed = plugins.lower_bound(driver + ":");
    const bool known = installed != plugins.end() && installed->starts_with(driver + ":");
    admin::Add(
        findings, admin::Level::kProblem, "driver-name",
        absl::StrCat("the volume ", http::Text(volume, {"Name"}), " names its driver ", driver,
                     " without a tag, which Swarm does not match to a node's plugin"),
        "a volume's driver cannot change, so create the volume again with --driver " +
            Quoted(known ? *installed : driver + ":latest"));
  });
  if (!listed.ok()) {
    admin::Add(findings, admin::Level::kWarning, "driver-name",
               "Docker does not list its volumes: " + base::Why(listed.status()), "read its log");
  } else if (tagged > 0) {
    admin::Add(findings, admin::Level::kOk, "driver-name",
               absl::StrCat("cluster volumes that name their driver with its tag: ", tagged));
  }
}

}  // namespace

bool ExamineDocker(const http::Endpoint& endpoint, bool swarm_expected, api::Findings& findings) {
  const docker::Client docker(endpoint);
  const absl::StatusOr<http::Json> info = docker.Get("/info");
  const bool in_swarm = info.ok() && http::Text(*info, {"Swarm", "LocalNodeState"}) == "active";
  if (!in_swarm && !swarm_expected) return false;
  if (!info.ok()) {
    admin::Add(findings, admin::Level::kWarning, "engine",
               "this command cannot ask Docker: " + base::Why(info.status()),
               "start Docker, set DOCKER_HOST, or run this with sudo");
    return false;
  }
  ExamineVersion("swarm", http::Text(*info, {"ServerVersion"}), findings);
  if (!in_swarm) {
    admin::Add(findings, admin::Level::kProblem, "engine",
               "Docker is in no swarm, and only Swarm uses CSI plugins",
               "docker swarm init, or docker swarm join; under Nomad, this does not matter");
  }
  const std::set<std::string> plugins = ExaminePlugins(docker, findings);
  if (http::Flag(*info, {"Swarm", "ControlAvailable"})) {
    ExamineDriverNames(docker, plugins, findings);
  }
  return true;
}

}  // namespace shim::cli
