#include "commands/wrap/plugin_data.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::wrap {
namespace {

// An old version's files can break a new one in these places.
bool IsSoftware(const std::string& path) {
  for (const char* folder :
       {"bin", "lib", "lib64", "sbin", "usr/bin", "usr/include", "usr/lib", "usr/lib64",
        "usr/libexec", "usr/local/bin", "usr/local/lib", "usr/sbin", "usr/share"}) {
    if (os::IsWithin(path, folder)) return true;
  }
  return absl::StrContains(path, "/node_modules/");
}

// The first part of `path` that is no folder in `contents`, or else `path`.
std::string FirstNonFolder(const Contents& contents, const std::string& path) {
  for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
    const Contents::Status* file = contents.Find(path.substr(0, end));
    if (file == nullptr || !S_ISDIR(file->mode)) return path.substr(0, end);
  }
  return path;
}

class Planner {
 public:
  Planner(const std::string& rootfs, const Source& installed, const Plugin& next)
      : rootfs_(rootfs), installed_(installed), next_(next) {
    Json old_mounts = http::At(installed.config, {"mounts"});
    for (const Json& mount : http::Items(next.config, {"mounts"})) {
      const std::string destination = http::Text(mount, {"destination"});
      if (FindBy(old_mounts, "destination", destination) != nullptr) continue;
      const std::string folder = (std::filesystem::path(destination).lexically_normal() / "")
                                     .parent_path()
                                     .relative_path();
      new_mounts_[folder] = http::Text(mount, {"source"});
    }
  }

  absl::Status Add(const tar::Entry& entry) {
    if (entry.path.empty() || IsInShimFolder(entry.path)) return absl::OkStatus();
    const std::string top = FirstNonFolder(next_.contents, entry.path);
    const Contents::Status* shipped = installed_.contents.Find(entry.path);
    const bool written = shipped == nullptr ||
                         (S_ISREG(entry.mode) &&
                          (shipped->size != entry.size || shipped->modified != entry.modified));
    if (!written && (!layer_has_data_ || IsSoftware(top))) return absl::OkStatus();

    const bool has_content = entry.size > 0;
    for (const auto& [folder, host_path] : new_mounts_) {
      if (has_content && os::IsWithin(entry.path, folder))
        return Refusal(folder, "which a new mount would hide", host_path);
    }
    if (const Contents::Status* other = next_.contents.Find(top)) {
      if (!written || !has_content || next_.keeps_files || IsSoftware(top)) return absl::OkStatus();
      if (top != entry.path || S_ISDIR(other->mode))
        return Refusal(top, "where the new source has another kind of file", "");
    }
    moves_.insert(top);
    if (has_content) data_.insert("/" + top);
    return absl::OkStatus();
  }

  DataPlan plan() const { return {{moves_.begin(), moves_.end()}, data_}; }

 private:
  absl::Status Refusal(const std::string& path, const char* why, std::string to) const {
    if (!to.starts_with('/')) to = "/HOST-PATH";
    return absl::FailedPreconditionError(
        absl::StrCat("will not swap ", installed_.name, ": it keeps data in /", path, ", ", why,
                     ". Move the data to the host (mv -T ", base::Quoted(rootfs_ + "/" + path), " ",
                     base::Quoted(to), "), and then run this again with --mount ",
                     base::Quoted(to + ":/" + path)));
  }

  const std::string& rootfs_;
  const Source& installed_;
  const Plugin& next_;
  // Docker makes this folder when it starts a plugin. A layer that has it is a copy of a plugin
  // that had run, as a swap makes one, so any of its files may be data.
  const bool layer_has_data_ = installed_.contents.Find("run/docker/plugins") != nullptr;
  std::map<std::string, std::string> new_mounts_;  // Their sources, by destination.
  std::set<std::string> moves_;
  std::set<std::string> data_;
};

}  // namespace

absl::StatusOr<DataPlan> PlanData(const std::string& rootfs, const Source& installed,
                                  const Plugin& next) {
  Planner planner(rootfs, installed, next);
  RETURN_IF_ERROR(tar::ReadFolder(
      rootfs, [&](const tar::Entry& entry, const tar::Source&) { return planner.Add(entry); }));
  return planner.plan();
}

tar::Tree Without(const std::vector<std::string>& moves, tar::Tree files) {
  return [moves, files = std::move(files)](const tar::Visitor& visit) {
    return files([&](const tar::Entry& entry, const tar::Source& content) {
      const auto holds = [&entry](const std::string& moved) {
        return os::IsWithin(entry.path, moved);
      };
      return std::ranges::any_of(moves, holds) ? absl::OkStatus() : visit(entry, content);
    });
  };
}

}  // namespace shim::wrap
