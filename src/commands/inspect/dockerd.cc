#include "commands/inspect/dockerd.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <set>

#include "commands/inspect/terminal.h"
#include "commands/inspect/versions.h"
#include "commands/wrap/readiness.h"
#include "commands/wrap/requirements.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/text.h"
#include "lib/docker/client.h"

namespace shim::inspect {
namespace {

using admin::Level;

void WarnIfUnlisted(const absl::Status& listed, const std::string& what, const std::string& topic,
                    api::Findings& findings) {
  if (listed.ok()) return;
  Add(findings, Level::kWarning, topic,
      "Docker does not list its " + what + ": " + base::Why(listed), "read its log");
}

bool IsCsiPlugin(const http::Json& plugin) {
  return absl::StrContains(http::Dump(http::At(plugin, {"Config", "Interface", "Types"})), "csi");
}

void ExamineProfile(const docker::Client& docker, const http::Json& plugin,
                    api::Findings& findings) {
  const std::string name = http::Text(plugin, {"Name"});
  std::string renew = "on a manager: csi-shim wrap " + Quoted(name) +
                      " --replace --all-nodes --registry REPOSITORY";
  std::string profile = wrap::ProfileSetIn(plugin);
  if (profile.empty()) {  // Then the shim goes by the name that the plugin reports.
    profile = config::ProfileFor(wrap::ReportedName(docker, plugin));
    if (!profile.empty()) renew += " --profile " + profile;
  }
  std::vector<std::string> harmless;
  for (const auto& [lacking, overridden] : wrap::GapsOf(plugin, profile)) {
    if (!lacking.danger.empty()) {
      Add(findings, Level::kProblem, "profile",
          absl::StrCat("the plugin ", name, " lacks ", lacking.InWords(), ", so ", lacking.danger),
          overridden ? "drain this node, disable the plugin, and run docker plugin set " +
                           Quoted(name) + " " + Quoted(lacking.item)
                     : renew);
    } else {
      harmless.push_back(lacking.InWords());
    }
  }
  if (harmless.empty()) return;
  Add(findings, Level::kWarning, "profile",
      "the plugin " + name + " lacks what wrap adds today: " + absl::StrJoin(harmless, ", "),
      renew);
}

// Returns the names of the CSI plugins.
std::set<std::string> ExaminePlugins(const docker::Client& docker, api::Findings& findings) {
  std::set<std::string> names;
  const auto listed = docker.List("/plugins", "", [&](const http::Json& plugin) {
    if (!IsCsiPlugin(plugin)) return;
    const std::string name = http::Text(plugin, {"Name"});

    names.insert(name);
    if (!http::Flag(plugin, {"Enabled"})) {
      Add(findings, Level::kWarning, "plugin", "the plugin " + name + " is disabled",
          "docker plugin enable " + Quoted(name));
    }
    if (!absl::StrContains(http::Dump(http::At(plugin, {"Config", "Entrypoint"})), "csi-shim")) {
      Add(findings, Level::kNote, "plugin", "the plugin " + name + " has no shim",
          "on a manager: csi-shim wrap " + Quoted(name) +
              " --replace --all-nodes --registry REPOSITORY");
    } else {
      ExamineProfile(docker, plugin, findings);
    }
  });
  WarnIfUnlisted(listed.status(), "plugins", "plugin", findings);
  return names;
}

// Returns the names of the cluster volumes.
std::set<std::string> ExamineVolumes(const docker::Client& docker,
                                     const std::set<std::string>& plugins,
                                     api::Findings& findings) {
  std::set<std::string> cluster;
  std::set<std::string> local;
  const auto listed = docker.List("/volumes", "Volumes", [&](const http::Json& volume) {
    const std::string name = http::Text(volume, {"Name"});
    const http::Json& record = http::At(volume, {"ClusterVolume"});
    if (!record.is_object()) {
      if (!plugins.contains(http::Text(volume, {"Driver"}))) local.insert(name);
      return;
    }
    cluster.insert(name);
    if (const std::string driver = http::Text(volume, {"Driver"});
        swarm_api::Tagged(driver) != driver) {
      const auto installed = plugins.lower_bound(driver + ":");
      const bool known = installed != plugins.end() && installed->starts_with(driver + ":");
      Add(findings, Level::kWarning, "driver-name",
          absl::StrCat("the volume ", name, " names its driver ", driver,
                       " without a tag, which Swarm does not match to a node's plugin"),
          "the shim of " + driver +
              ":latest mends that once no task runs on it; for any other plugin, create the "
              "volume again with --driver " +
              Quoted(known ? *installed : driver + ":latest"));
    }
    if (http::At(record, {"Spec", "AccessMode", "BlockVolume"}).is_object()) {
      Add(findings, Level::kWarning, "block-volume",
          "the volume " + name + " is a block device, so a task gets no folder from it",
          "unless you meant that, create it again with --type mount");
    }
  });
  WarnIfUnlisted(listed.status(), "volumes", "driver-name", findings);
  for (const std::string& name : local) {
    if (!cluster.contains(name)) continue;
    Add(findings, Level::kWarning, "local-volume",
        "this host has a local volume " + name +
            " beside the cluster volume of that name, as `docker run -v` or a stack file's "
            "short syntax makes one",
        "copy out what was written to it by mistake; its folder is under Docker's own "
        "volumes folder");
  }
  return cluster;
}

// Docker makes an empty local volume for any name that has neither a driver nor the type "cluster".
void ExamineMounts(const docker::Client& docker, const std::set<std::string>& plugins,
                   const std::set<std::string>& cluster_volumes, api::Findings& findings) {
  const auto listed = docker.List("/services", "", [&](const http::Json& service) {
    const std::string name = http::Text(service, {"Spec", "Name"});
    const std::string stack = http::Text(service, {"Spec", "Labels", "com.docker.stack.namespace"});
    for (const http::Json& mount :
         http::Items(service, {"Spec", "TaskTemplate", "ContainerSpec", "Mounts"})) {
      const std::string source = http::Text(mount, {"Source"});
      // A stack puts its own name in front of a volume that is not external.
      const bool exact = cluster_volumes.contains(source);
      const std::string meant(exact ? source : absl::StripPrefix(source, stack + "_"));
      const std::string driver = http::Text(mount, {"VolumeOptions", "DriverConfig", "Name"});
      if (http::Text(mount, {"Type"}) != "volume" || !cluster_volumes.contains(meant) ||
          plugins.contains(swarm_api::Tagged(driver))) {
        continue;
      }
      const std::string quoted = http::Dump(meant);
      Add(findings, exact ? Level::kProblem : Level::kWarning, "local-volume",
          absl::StrCat("the service ", name, " mounts a local volume ", source,
                       ", and not the cluster volume ", meant,
                       ", so its data is on its node's own disk"),
          absl::StrCat("copy the data out, and in the stack file give the service `volumes: "
                       "[{type: cluster, source: ",
                       quoted, ", target: ", http::Dump(http::At(mount, {"Target"})),
                       http::Flag(mount, {"ReadOnly"}) ? ", read_only: true" : "",
                       "}]` and the file `volumes: {", quoted,
                       ": {external: true}}`; on the command line, use --mount type=cluster"));
    }
  });
  WarnIfUnlisted(listed.status(), "services", "local-volume", findings);
}

void ExamineAvailability(const docker::Client& docker, api::Findings& findings) {
  const auto listed = docker.List("/nodes", "", [&](const http::Json& node) {
    if (http::At(node, {"Spec", "Labels", swarm_api::kRolloutLabel}).is_null()) return;
    Add(findings, Level::kWarning, "rollout",
        absl::StrCat("csi-shim wrap --all-nodes has set node ",
                     http::Text(node, {"Description", "Hostname"}), " to ",
                     http::Text(node, {"Spec", "Availability"}), ", and has not finished"),
        "if that command no longer runs, run it again");
  });
  WarnIfUnlisted(listed.status(), "nodes", "rollout", findings);
}

}  // namespace

bool ExamineDocker(const http::Endpoint& endpoint, bool swarm_expected, api::Findings& findings) {
  const docker::Client docker(endpoint);
  const absl::StatusOr<http::Json> info = docker.Get("/info");
  const bool in_swarm = info.ok() && http::Text(*info, {"Swarm", "LocalNodeState"}) == "active";
  if (!in_swarm && !swarm_expected) return false;
  if (!info.ok()) {
    Add(findings, Level::kWarning, "engine",
        "this command cannot ask Docker: " + base::Why(info.status()),
        "start Docker, set DOCKER_HOST, or run this with sudo");
    return false;
  }
  if (in_swarm) {
    ExamineVersion("swarm", http::Text(*info, {"ServerVersion"}), findings);
  } else if (http::Text(*info, {"Swarm", "LocalNodeState"}) == "inactive") {
    Add(findings, Level::kNote, "engine",
        "Docker is in no swarm, so it has only named volumes, and no other host is kept from their "
        "disks");
  } else {
    Add(findings, Level::kProblem, "engine",
        "this node's place in its swarm is " + http::Text(*info, {"Swarm", "LocalNodeState"}),
        "see docker info");
  }
  const std::set<std::string> plugins = ExaminePlugins(docker, findings);
  if (http::Flag(*info, {"Swarm", "ControlAvailable"})) {
    const std::set<std::string> volumes = ExamineVolumes(docker, plugins, findings);
    if (!volumes.empty()) ExamineMounts(docker, plugins, volumes, findings);
    ExamineAvailability(docker, findings);
  }
  return true;
}

}  // namespace shim::inspect
