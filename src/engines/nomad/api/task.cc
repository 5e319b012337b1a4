#include "engines/nomad/api/task.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <random>

#include "core/model/places.h"
#include "engines/nomad/engine.h"
#include "engines/nomad/state/names.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/system.h"

namespace shim::nomad_api {

using Role = nomad::Deployment::Role;

bool IsTask(const Environment& environment) { return environment.contains("NOMAD_ALLOC_ID"); }

std::optional<PluginFolder> FindPluginFolder(const core::MountTable& mounts) {
  for (const core::Mount& mount : mounts) {
    const std::vector<std::string> parts = absl::StrSplit(mount.root, '/');
    if (parts.size() < 3 || parts[parts.size() - 3] != "csi") continue;
    const Role role = nomad::RoleNamed(parts[parts.size() - 2]);
    if (role != Role::kUnknown) return PluginFolder{mount.path, parts.back(), role};
  }
  return std::nullopt;
}

std::string StateDir(Environment environment, const core::MountTable& mounts) {
  if (const auto folder = FindPluginFolder(mounts)) return folder->path + core::kStateFolder;
  // A task without a container has no such mount, and its socket is in the host's own folder.
  const std::string& endpoint = environment["CSI_ENDPOINT"];
  const size_t plugins = endpoint.rfind("/csi/plugins/");
  if (!endpoint.starts_with("unix:///") || plugins == std::string::npos) return "";
  const size_t start = std::string_view("unix://").size();
  const auto folder_of = [&](const std::string& task) {
    const std::string key = nomad::Key(
        absl::StrCat(environment["NOMAD_NAMESPACE"], "-", environment["NOMAD_JOB_ID"], "-", task));
    return absl::StrCat(endpoint.substr(start, plugins - start), "/csi/tasks/", key,
                        core::kStateFolder);
  };
  // Earlier releases left the group out, and their ledger must still be found.
  std::string without_group = folder_of(environment["NOMAD_TASK_NAME"]);
  if (os::Exists(without_group)) return without_group;
  return folder_of(environment["NOMAD_GROUP_NAME"] + "-" + environment["NOMAD_TASK_NAME"]);
}

core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop,
                            KnownSecrets secrets) {
  Access access = AccessFrom(os::Environment());
  const PluginFolder folder =
      FindPluginFolder(os::ReadMounts().value_or(core::MountTable())).value_or(PluginFolder());
  std::random_device random;
  const nomad::Deployment deployment = {
      .plugin = settings.driver.empty() ? folder.plugin : settings.driver,
      .role = folder.role,
      .process = absl::StrCat(access.allocation, "/", absl::Hex(random()), absl::Hex(random())),
      .watch_interval = settings.watch_interval,
      .shutdown_timeout = settings.shutdown_timeout.value_or(absl::ZeroDuration())};
  return nomad::Factory(MakeClient(loop, std::move(access), std::move(secrets)), deployment);
}

}  // namespace shim::nomad_api
