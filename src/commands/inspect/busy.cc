#include "commands/inspect/busy.h"

#include <algorithm>
#include <map>
#include <optional>

#include "core/model/mounts.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/processes.h"

namespace shim::inspect {
namespace {

using Paths = std::vector<std::string>;

// Where that process sees the volume, or a folder of it.
Paths MountPoints(const api::Volume& volume, const os::Process& process) {
  const std::string mountinfo = os::ReadFile(process.folder + "/mountinfo", 64 << 20).value_or("");
  Paths points;
  for (const core::Mount& mount : os::ParseMounts(mountinfo).value_or(core::MountTable())) {
    const auto shows = [&mount](const api::Step& step) {
      return step.mount().device() == mount.device && os::IsWithin(mount.root, step.mount().root());
    };
    if (std::any_of(volume.steps().begin(), volume.steps().end(), shows)) {
      points.push_back(mount.path);
    }
  }
  return points;
}

// The plugin's own mounts propagate to many namespaces, and go away with the original.
bool IsPluginsOwn(const api::Volume& volume, const std::string& point) {
  return std::any_of(volume.steps().begin(), volume.steps().end(), [&](const api::Step& step) {
    const size_t slash = step.path().rfind('/');
    return slash != std::string::npos &&
           (point + "/").find(step.path().substr(slash) + "/") != std::string::npos;
  });
}

struct Use {
  const char* how;
  std::string path;
};

std::optional<Use> UseBy(const os::Process& process, const Paths& points) {
  const std::initializer_list<std::pair<const char*, Paths>> uses = {
      {"open", process.OpenFiles()},
      {"cwd", {process.Link("cwd")}},
      {"mapped", process.MappedFiles()}};
  for (const auto& [how, paths] : uses) {
    for (const std::string& path : paths) {
      const auto holds = [&path](const std::string& point) { return os::IsWithin(path, point); };
      if (std::any_of(points.begin(), points.end(), holds)) return Use{how, path};
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<api::Process> ProcessesOn(const api::Volume& volume, const std::string& proc) {
  std::vector<api::Process> found;
  const auto mounted = [](const api::Step& step) { return step.has_mount(); };
  if (std::none_of(volume.steps().begin(), volume.steps().end(), mounted)) return found;

  std::map<std::string, Paths> views;  // By mount namespace and root folder.
  for (const os::Process& process : os::Processes(proc)) {
    const std::string space = process.Link("ns/mnt");
    if (space.empty()) continue;
    const auto [view, is_first] = views.try_emplace(space + process.Link("root"));
    if (is_first) view->second = MountPoints(volume, process);
    const Paths& points = view->second;
    if (points.empty()) continue;

    std::optional<Use> use = UseBy(process, points);
    for (const std::string& point : points) {
      if (!use && is_first && !IsPluginsOwn(volume, point)) use = Use{"mounted", point};
    }
    if (!use) continue;
    api::Process& one = found.emplace_back();
    one.set_pid(process.pid);
    one.set_name(admin::Utf8(process.Name()));
    one.set_use(use->how);
    one.set_path(admin::Utf8(use->path));
  }
  return found;
}

}  // namespace shim::inspect
