#include "proxy/admin/discovery.h"

#include <absl/strings/str_cat.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <optional>
#include <set>

#include "core/model/places.h"
#include "lib/http/json.h"
#include "lib/os/file.h"
#include "lib/os/processes.h"
#include "proxy/admin/crash_log.h"
#include "proxy/admin/sockets.h"
#include "proxy/sqlite/store.h"
#include "proxy/trace/writer.h"

namespace shim::admin {
namespace {

using Identity = std::pair<dev_t, ino_t>;

std::optional<Identity> IdentityOf(const std::string& path) {
  struct stat facts = {};
  if (stat(path.c_str(), &facts) != 0) return std::nullopt;
  return Identity(facts.st_dev, facts.st_ino);
}

// Anybody can give a process any name.
bool IsTrusted(const os::Process& process) {
  struct stat facts = {};
  return stat(process.folder.c_str(), &facts) == 0 &&
         (facts.st_uid == 0 || facts.st_uid == geteuid());
}

class Search {
 public:
  explicit Search(std::string root) : root_(std::move(root)) {}

  void InDockerRoot(const std::string& folder) {
    for (const std::string& plugin : Below(folder + "/plugins")) {
      Consider(plugin + core::kPropagated + core::kStateFolder);
    }
  }

  // It has csi/TYPE/PLUGIN, which each of the plugin's tasks sees as its stage_publish_base_dir.
  void InNomadClient(const std::string& folder) {
    for (const std::string& type : Below(folder + "/csi")) {
      for (const std::string& plugin : Below(type)) Consider(plugin + core::kStateFolder);
    }
  }

  void InOwnFolder(const std::string& folder) {
    for (const std::string& state_dir : Below(folder)) Consider(state_dir);
  }

  void Consider(const std::string& folder) {
    const std::optional<Identity> identity = IdentityOf(folder);
    if (identity && IsStateDir(folder) && seen_.insert(*identity).second) found_.push_back(folder);
  }

  // The folders in which a program of that name keeps `file` open.
  std::vector<std::string> KeptOpenBy(const std::string& program, const std::string& file) const {
    std::vector<std::string> folders;
    for (const os::Process& process : processes_) {
      if (!process.Name().starts_with(program) || !IsTrusted(process)) continue;
      for (const std::string& path : process.OpenFiles()) {
        if (!path.ends_with(file)) continue;
        const std::string folder = path.substr(0, path.size() - file.size());
        const std::string through_it = absl::StrCat(process.folder, "/root", folder);
        const bool same_here = IdentityOf(root_ + folder) == IdentityOf(through_it);
        folders.push_back(same_here ? root_ + folder : through_it);
      }
    }
    return folders;
  }

  const std::vector<std::string>& found() const { return found_; }

 private:
  static std::vector<std::string> Below(const std::string& folder) {
    std::vector<std::string> paths = os::List(folder);
    for (std::string& path : paths) path = absl::StrCat(folder, "/", path);
    return paths;
  }

  const std::string root_;
  const std::vector<os::Process> processes_ = os::Processes(root_ + "/proc");
  std::set<Identity> seen_;
  std::vector<std::string> found_;
};

}  // namespace

bool IsStateDir(const std::string& folder) {
  return os::Exists(sqlite::PathIn(folder)) || os::Exists(trace::DefaultPath(folder)) ||
         os::Exists(SocketsIn(folder).front().lock) || ReadPartingNotice(folder);
}

std::vector<std::string> Discover(const std::string& root, const std::string& home) {
  Search search(root);
  for (const char* usual : {"/var/lib/docker", "/var/snap/docker/common/var-lib-docker"}) {
    search.InDockerRoot(root + usual);
  }
  for (const char* usual :
       {"/opt/nomad/data/client", "/opt/nomad/client", "/var/lib/nomad/client"}) {
    search.InNomadClient(root + usual);
  }
  search.InOwnFolder(root + "/var/lib/csi-shim");
  if (!home.empty()) search.InOwnFolder(root + home + "/.local/state/csi-shim");

  for (const auto& folder : search.KeptOpenBy("dockerd", "/volumes/metadata.db")) {
    search.InDockerRoot(folder);
  }
  for (const auto& folder : search.KeptOpenBy("nomad", "/state.db")) search.InNomadClient(folder);
  // Last, because a path through a shim's process ends with that process.
  for (const SocketPaths& paths : SocketsIn("")) {
    for (const auto& folder : search.KeptOpenBy("csi-shim", paths.lock)) search.Consider(folder);
  }
  return search.found();
}

std::string PluginOf(const std::string& state_dir) {
  std::filesystem::path folder = state_dir;
  if (!folder.has_filename()) folder = folder.parent_path();
  if ("/" + folder.filename().string() == core::kStateFolder) folder = folder.parent_path();
  if ("/" + folder.filename().string() != core::kPropagated) return folder.filename();
  // Docker's own record of the plugin.
  const auto text = os::ReadFile(folder.parent_path() / "config.json", 16 << 20);
  const std::string name =
      http::Text(http::ParseJson(text.value_or("")).value_or(http::Json()), {"plugin", "Name"});
  return name.empty() ? folder.parent_path().filename().string().substr(0, 12) : name;
}

}  // namespace shim::admin
