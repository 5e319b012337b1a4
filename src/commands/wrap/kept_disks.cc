#include "commands/wrap/kept_disks.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <set>

#include "commands/wrap/docker_plugins.h"
#include "commands/wrap/plugin_config.h"
#include "core/model/places.h"
#include "engines/swarm/api/session.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::wrap {
namespace {

using http::Json;

// Its options tell before the plugin has created it.
bool IsKept(const Json& volume) {
  bool keep = false;
  return !http::At(volume, {"ClusterVolume", "Info", "VolumeContext", core::kKeepKey}).is_null() ||
         !http::Text(volume, {"Options", "csi-shim.import"}).empty() ||
         (absl::SimpleAtob(http::Text(volume, {"Options", "csi-shim.keep"}), &keep) && keep);
}

absl::Status AddKept(const docker::Client& docker, const std::string& plugin,
                     std::set<std::string>& names) {
  std::set<std::string> listed;
  const auto visit = [&](const Json& volume) {
    if (FullName(http::Text(volume, {"Driver"})) != plugin || !IsKept(volume)) return;
    names.insert(http::Text(volume, {"Name"}));
    listed.insert(http::Text(volume, {"ClusterVolume", "Info", "VolumeID"}));
  };
  const std::string only = docker::Where({{"driver", plugin}});
  ASSIGN_OR_RETURN(const Json rest, docker.List("/volumes" + only, "Volumes", visit));
  // Docker reports in this way that it could not ask the swarm.
  if (const auto warnings = http::Texts(rest, {"Warnings"}); !warnings.empty())
    return absl::UnavailableError(warnings.front());
  ASSIGN_OR_RETURN(const swarm::Cluster store,
                   swarm_api::Session(docker.endpoint(), plugin).PollConfigs());
  for (const swarm::Saved& saved : *store.saved) {
    if (!saved.readable || saved.answer.context.contains(core::kKeepKey)) names.insert(saved.name);
  }
  // A new volume of its old name would get such a disk, and delete it.
  for (const swarm::Disk& disk : *store.disks) {
    if (disk.kept && !listed.contains(disk.csi_id))
      names.insert(disk.csi_id + " (its volume is removed)");
  }
  return absl::OkStatus();
}

// The services that have a named volume of the plugin, or without a swarm those volumes.
absl::StatusOr<std::set<std::string>> NamedVolumeUsers(const docker::Client& docker,
                                                       const std::string& plugin, bool in_swarm) {
  std::set<std::string> names;
  const auto add_volume = [&](const Json& volume) {
    if (FullName(http::Text(volume, {"Driver"})) == plugin)
      names.insert(http::Text(volume, {"Name"}));
  };
  const auto add_service = [&](const Json& service) {
    for (const Json& mount :
         http::Items(service, {"Spec", "TaskTemplate", "ContainerSpec", "Mounts"})) {
      if (FullName(http::Text(mount, {"VolumeOptions", "DriverConfig", "Name"})) == plugin)
        names.insert("the service " + http::Text(service, {"Spec", "Name"}));
    }
  };
  const std::string only = docker::Where({{"driver", plugin}});
  RETURN_IF_ERROR(in_swarm ? docker.List("/services", "", add_service).status()
                           : docker.List("/volumes" + only, "Volumes", add_volume).status());
  return names;
}

// Its ledger has all the kept disks, and no other manager can come to lead without them.
bool IsOnlyManagersShim(const docker::Client& docker, const Json& info, const std::string& name) {
  const Json plugin = FindPlugin(docker, name).value_or(Json());
  return http::Number(info, {"Swarm", "Managers"}) == 1 && http::Flag(plugin, {"Enabled"}) &&
         HasDockerSocket(plugin);
}

}  // namespace

bool EndsProtection(const Request& request) {
  return request.action == Request::Action::kUndo || request.options.docker_socket == false;
}

bool HasDockerSocket(const Json& plugin) {
  return std::ranges::any_of(http::Items(plugin, {"Config", "Mounts"}), [](const Json& mount) {
    return http::Text(mount, {"Name"}) == kDockerSocketMount;
  });
}

absl::StatusOr<std::string> CheckKeptDisks(const docker::Client& docker, const std::string& plugin,
                                           const Request& request) {
  const bool undo = request.action == Request::Action::kUndo;
  const std::string without = undo ? "without the shim" : "without Docker's socket";
  const std::string promotion = "Do not make a node a manager while its plugin is " + without;
  ASSIGN_OR_RETURN(const Json info, docker.Get("/info"));
  const std::string state = http::Text(info, {"Swarm", "LocalNodeState"});
  // A swarm that does not answer is refused below.
  const auto users = NamedVolumeUsers(docker, plugin, state != "inactive");
  if (users.ok() && !users->empty() && !request.force) {
    return absl::FailedPreconditionError(absl::StrCat(
        without, ", Docker has no named volumes of ", plugin, ", and these would stop working: ",
        absl::StrJoin(*users, ", "), "; add --force to go on all the same"));
  }
  if (state == "inactive") return "";
  // Swarm asks only its leader to delete.
  if (state == "active" && !http::Flag(info, {"Swarm", "ControlAvailable"}))
    return promotion + ", if the swarm has kept or imported disks: it could delete them.";

  std::set<std::string> names;
  absl::Status listed =
      state == "active" ? absl::OkStatus() : absl::UnavailableError("its swarm is " + state);
  // Twice, because one list may leave a volume out.
  for (int look = 0; look < 2 && listed.ok(); ++look) listed = AddKept(docker, plugin, names);
  if (listed.ok() && names.empty()) return "";
  const std::string disks = absl::StrJoin(names, ", ");
  if (listed.ok() && !undo && IsOnlyManagersShim(docker, info, plugin))
    return absl::StrCat("Only this manager's shim will know to keep ", disks, ". ", promotion, ".");
  const std::string danger =
      absl::StrCat(without, ", docker volume rm can delete ",
                   listed.ok() ? "these kept or imported disks of " + plugin + ": " + disks
                               : "kept and imported disks, and Docker does not say whether " +
                                     plugin + " has any: " + base::Why(listed));
  if (request.force) return "Warning: " + danger + ".";
  return absl::FailedPreconditionError(danger + "; add --force to go on all the same");
}

}  // namespace shim::wrap
