#include "engines/nomad/api/task.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <random>

#include "base/places.h"
#include "engines/nomad/api/client.h"
#include "engines/nomad/engine.h"
#include "engines/nomad/names.h"
#include "os/mounts.h"
#include "os/system.h"

namespace shim::nomad_api {

using Role = nomad::Deployment::Role;

bool IsTask(const Environment& environment) { return environment.contains("NOMAD_ALLOC_ID"); }

std::optional<PluginFolder> FindPluginFolder(const core::MountTable& mounts) {
  const std::map<std::string, Role> roles = {
      {"controller", Role::kController}, {"node", Role::kNode}, {"monolith", Role::kMonolith}};
  for (const core::Mount& mount : mounts) {
    const std::vector<std::string> parts = absl::StrSplit(mount.root, '/');
    if (parts.size() < 3 || parts[parts.size() - 3] != "csi") continue;
    const auto role = roles.find(parts[parts.size() - 2]);
    if (role != roles.end()) return PluginFolder{mount.path, parts.back(), role->second};
  }
  return std::nullopt;
}

std::string StateDir(Environment environment, const core::MountTable& mounts) {
  if (const auto folder = FindPluginFolder(mounts)) return folder->path + base::kStateFolder;
  // A task without a container has no such mount, and its socket is in the host's own folder.
  const std::string& endpoint = environment["CSI_ENDPOINT"];
  const size_t plugins = endpoint.rfind("/csi/plugins/");
  if (!endpoint.starts_with("unix:///") || plugins == std::string::npos) return "";
  const size_t start = std::string_view("unix://").size();
  const std::string task =
      absl::StrCat(environment["NOMAD_NAMESPACE"], "-", environment["NOMAD_JOB_ID"], "-",
                   environment["NOMAD_TASK_NAME"]);
  return absl::StrCat(endpoint.substr(start, plugins - start), "/csi/tasks/", nomad::Key(task),
                      base::kStateFolder);
}

core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop) {
  Access access = AccessFrom(os::Environment());
  access.secrets_file = settings.secrets_file;
  const PluginFolder folder =
      FindPluginFolder(os::ReadMounts().value_or(core::MountTable())).value_or(PluginFolder());
  std::random_device random;
  const nomad::Deployment deployment = {
      .plugin = settings.driver.empty() ? folder.plugin : settings.driver,
      .role = folder.role,
      .process = absl::StrCat(access.allocation, "/", absl::Hex(random()), absl::Hex(random())),
      .watch_interval = settings.watch_interval,
      .shutdown_timeout = settings.shutdown_timeout.value_or(absl::ZeroDuration())};
  return nomad::Factory(MakeClient(loop, std::move(access)), deployment);
}

}  // namespace shim::nomad_api
