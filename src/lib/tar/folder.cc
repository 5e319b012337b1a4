#include <absl/strings/str_split.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <vector>

#include "lib/base/status.h"
#include "lib/os/file.h"
#include "lib/tar/tar.h"

// libarchive's own disk reader and writer would bring in user lookups and ACLs, which a static
// program cannot have, and its guard against links depends on the current folder.
namespace shim::tar {
namespace {

constexpr char kCapabilities[] = "security.capability";  // The one attribute that Docker keeps.

class FolderReader {
 public:
  FolderReader(std::string root, const Visitor& visit) : root_(std::move(root)), visit_(visit) {}

  absl::Status Read(const std::string& path) {
    const std::string full = root_ + "/" + path;
    struct stat info {};
    if (lstat(full.c_str(), &info) != 0) return os::Error("cannot read " + full);
    if (path.empty()) device_ = info.st_dev;
    if (S_ISSOCK(info.st_mode)) return absl::OkStatus();
    RETURN_IF_ERROR(visit_(Describe(path, full, info), FileSource(full)));
    if (!S_ISDIR(info.st_mode) || info.st_dev != device_) return absl::OkStatus();
    if (access(full.c_str(), R_OK | X_OK) != 0) return os::Error("cannot read " + full);
    const std::string prefix = path.empty() ? "" : path + "/";
    for (const std::string& name : os::List(full)) RETURN_IF_ERROR(Read(prefix + name));
    return absl::OkStatus();
  }

 private:
  Entry Describe(const std::string& path, const std::string& full, const struct stat& info) {
    Entry entry{.path = path,
                .mode = info.st_mode,
                .uid = info.st_uid,
                .gid = info.st_gid,
                .modified = info.st_mtime,
                .device = info.st_rdev};
    std::array<char, PATH_MAX> buffer{};
    if (S_ISLNK(info.st_mode) && readlink(full.c_str(), buffer.data(), buffer.size() - 1) > 0) {
      entry.symlink = buffer.data();
    }
    if (!S_ISREG(info.st_mode)) return entry;
    if (info.st_nlink > 1) {
      const auto [first, added] = linked_.emplace(std::pair(info.st_dev, info.st_ino), path);
      if (!added) entry.hardlink = first->second;
    }
    if (entry.hardlink.empty()) entry.size = info.st_size;
    const ssize_t size = lgetxattr(full.c_str(), kCapabilities, buffer.data(), buffer.size());
    if (size > 0) entry.attributes[kCapabilities].assign(buffer.data(), size);
    return entry;
  }

  std::string root_;
  const Visitor& visit_;
  dev_t device_ = 0;
  std::map<std::pair<dev_t, ino_t>, std::string> linked_;
};

// A name in an open folder.
struct Place {
  os::Descriptor folder;
  std::string name;
};

// Walks down from `root` one real folder at a time, and makes those that are missing.
absl::StatusOr<Place> Reach(const std::string& root, const std::string& path) {
  std::vector<std::string> parts = absl::StrSplit(path, '/');
  Place place{{}, parts.back()};
  ASSIGN_OR_RETURN(place.folder, os::Open(root, O_RDONLY | O_DIRECTORY));
  for (size_t i = 0; i < parts.size(); ++i) {
    if (parts[i] == "..") return absl::DataLossError(path + " leads out of the folder");
    if (i + 1 == parts.size()) break;
    mkdirat(place.folder.get(), parts[i].c_str(), 0755);
    os::Descriptor next(openat(place.folder.get(), parts[i].c_str(),
                               O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    if (!next.valid() && (errno == ELOOP || errno == ENOTDIR)) {
      return absl::DataLossError("will not write " + path + ": " + parts[i] +
                                 " is a link or a file");
    }
    if (!next.valid()) return os::Error("cannot write " + path);
    place.folder = std::move(next);
  }
  return place;
}

void Own(const Entry& entry, const Place& place) {
  // Only root can give files away. Docker's own client has the same limit.
  std::ignore =
      fchownat(place.folder.get(), place.name.c_str(), entry.uid, entry.gid, AT_SYMLINK_NOFOLLOW);
}

absl::Status WriteRegular(const Entry& entry, const Source& content, const Place& place) {
  const os::Descriptor file(openat(place.folder.get(), place.name.c_str(),
                                   O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
  if (!file.valid()) return os::Error("cannot write " + entry.path);
  RETURN_IF_ERROR(Drain(content, [&](std::string_view piece) {
    return os::WriteAll(file.get(), piece, entry.path);
  }));
  Own(entry, place);  // First, because it clears set-user-ID and capabilities.
  fchmod(file.get(), entry.mode & ALLPERMS);
  if (const auto found = entry.attributes.find(kCapabilities); found != entry.attributes.end()) {
    fsetxattr(file.get(), kCapabilities, found->second.data(), found->second.size(), 0);
  }
  const std::array<timespec, 2> times = {{{entry.modified, 0}, {entry.modified, 0}}};
  futimens(file.get(), times.data());
  return absl::OkStatus();
}

absl::Status WriteEntry(const std::string& root, const Entry& entry, const Source& content) {
  if (entry.path.empty()) return absl::OkStatus();
  ASSIGN_OR_RETURN(const Place place, Reach(root, entry.path));
  const int folder = place.folder.get();
  const char* name = place.name.c_str();
  unlinkat(folder, name, 0);  // A later entry replaces an earlier one, unless that is a folder.
  int result = 0;
  if (!entry.hardlink.empty()) {
    ASSIGN_OR_RETURN(const Place first, Reach(root, entry.hardlink));
    result = linkat(first.folder.get(), first.name.c_str(), folder, name, 0);
    return result == 0 ? absl::OkStatus() : os::Error("cannot write " + entry.path);
  }
  if (S_ISREG(entry.mode)) return WriteRegular(entry, content, place);
  if (S_ISLNK(entry.mode)) {
    result = symlinkat(entry.symlink.c_str(), folder, name);
  } else if (S_ISDIR(entry.mode)) {
    // Whoever is not root needs the right to fill it.
    const mode_t mode = (entry.mode & ALLPERMS) | (geteuid() == 0 ? 0 : S_IRWXU);
    result = mkdirat(folder, name, 0700);
    if (result == 0 || errno == EEXIST) result = fchmodat(folder, name, mode, 0);
  } else {
    result = mknodat(folder, name, entry.mode, entry.device);
    if (result != 0 && errno == EPERM) return absl::OkStatus();  // Docker makes its own /dev.
  }
  if (result != 0) return os::Error("cannot write " + entry.path);
  Own(entry, place);
  return absl::OkStatus();
}

}  // namespace

absl::Status ReadFolder(const std::string& folder, const Visitor& visit) {
  return FolderReader(folder, visit).Read("");
}

absl::Status WriteFolder(const Tree& tree, const std::string& folder) {
  return tree([&](const Entry& entry, const Source& content) {
    return WriteEntry(folder, entry, content);
  });
}

}  // namespace shim::tar
