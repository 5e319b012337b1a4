#include "lib/os/mounts.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "lib/base/status.h"
#include "lib/os/descriptor.h"
#include "lib/os/file.h"

namespace shim::os {
namespace {

constexpr size_t kLargestMountTable = size_t{64} << 20;

// The kernel writes space, tab, newline and backslash as \ooo, and marks what was unlinked.
std::string PathOf(absl::string_view field) {
  absl::ConsumeSuffix(&field, "//deleted");
  return absl::StrReplaceAll(field,
                             {{"\\040", " "}, {"\\011", "\t"}, {"\\012", "\n"}, {"\\134", "\\"}});
}

absl::Status ForEachMount(std::string_view mountinfo,
                          const std::function<void(base::Mount, bool shared)>& visit) {
  int number = 0;
  for (const absl::string_view line :
       absl::StrSplit(absl::string_view(mountinfo.data(), mountinfo.size()), '\n')) {
    ++number;
    if (line.empty()) continue;
    const std::vector<absl::string_view> fields = absl::StrSplit(line, absl::MaxSplits(' ', 16));
    const auto tags = fields.size() > 6 ? fields.begin() + 6 : fields.end();
    const auto dash = std::find(tags, fields.end(), "-");
    base::Mount mount;
    if (dash == fields.end() || PathOf(fields[4]).empty() ||
        !absl::SimpleAtoi(fields[0], &mount.id) || !absl::SimpleAtoi(fields[1], &mount.parent_id)) {
      return absl::DataLossError(absl::StrCat("line ", number, " of the mount table is garbled"));
    }
    mount.device = std::string(fields[2]);
    mount.root = PathOf(fields[3]);
    mount.path = PathOf(fields[4]);
    visit(std::move(mount), std::any_of(tags, dash, [](absl::string_view tag) {
            return absl::StartsWith(tag, "shared:");
          }));
  }
  return absl::OkStatus();
}

bool IsMountPoint(const std::string& folder) {
  struct stat inside {};
  struct stat outside {};
  return stat(folder.c_str(), &inside) == 0 && stat(Parent(folder).c_str(), &outside) == 0 &&
         inside.st_dev != outside.st_dev;
}

}  // namespace

absl::StatusOr<base::MountTable> ParseMounts(std::string_view mountinfo) {
  base::MountTable table;
  RETURN_IF_ERROR(ForEachMount(
      mountinfo, [&table](base::Mount mount, bool) { table.push_back(std::move(mount)); }));
  return table;
}

absl::StatusOr<std::string> ReadMountinfo(const std::string& process) {
  return ReadFile("/proc/" + process + "/mountinfo", kLargestMountTable);
}

absl::StatusOr<base::MountTable> ReadMounts(const std::string& process) {
  ASSIGN_OR_RETURN(const std::string mountinfo, ReadMountinfo(process));
  return ParseMounts(mountinfo);
}

absl::StatusOr<bool> IsShared(std::string_view mountinfo, const std::string& path) {
  size_t longest = 0;
  bool result = false;
  RETURN_IF_ERROR(ForEachMount(mountinfo, [&](const base::Mount& mount, bool shared) {
    if (!IsWithin(path, mount.path) || mount.path.size() < longest) return;
    longest = mount.path.size();
    result = shared;
  }));
  return result;
}

absl::Status MakeReadOnly(const std::string& path) {
  struct statvfs now {};
  if (statvfs(path.c_str(), &now) != 0) return Error("cannot look at " + path);
  // These have the same values as the flags of a mount, and a remount clears those that it lacks.
  const uint64_t kept = now.f_flag & (ST_NOSUID | ST_NODEV | ST_NOEXEC);
  if (mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND | MS_RDONLY | kept, nullptr) != 0)
    return Error("cannot remount " + path);
  const Descriptor clone(
      open_tree(AT_FDCWD, path.c_str(), OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC | AT_RECURSIVE));
  if (clone.get() < 0) return Error("cannot clone the mount at " + path);
  if (umount2(path.c_str(), MNT_DETACH) != 0) return Error("cannot unmount " + path);
  if (move_mount(clone.get(), "", AT_FDCWD, path.c_str(), MOVE_MOUNT_F_EMPTY_PATH) != 0)
    return Error("cannot mount " + path + " again");
  return absl::OkStatus();
}

absl::Status ShutDownFileSystem(const std::string& path) {
  constexpr auto kShutDown = _IOR('X', 125, uint32_t);  // EXT4_IOC_SHUTDOWN, XFS_IOC_GOINGDOWN
  uint32_t without_flushing = 2;
  ASSIGN_OR_RETURN(const Descriptor root, Open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW));
  // An unmount may have come first, and the path would then lie on the host's own disk.
  struct statx found = {};
  if (statx(root.get(), "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, 0, &found) != 0 ||
      (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0) {
    return absl::NotFoundError("nothing is mounted at " + path);
  }
  if (ioctl(root.get(), kShutDown, &without_flushing) == 0) return absl::OkStatus();
  return Error("cannot shut down the file system at " + path);
}

absl::Status MakeVolatileLink(const std::string& link, const std::string& target) {
  if (rmdir(link.c_str()) != 0 && errno != ENOENT && errno != ENOTDIR)
    return Error("cannot remove " + link);
  const std::string folder = Parent(target);
  RETURN_IF_ERROR(MakeFolders(folder, 0750));
  if (!IsMountPoint(folder) && mount("csi-shim", folder.c_str(), "tmpfs", 0, "mode=750") != 0) {
    absl::Status error = Error("cannot mount a tmpfs on " + folder);
    RemoveVolatileLink(link, target).IgnoreError();
    return error;
  }
  // Relative, because the host has both under another path.
  const std::string relative = target.substr(Parent(link).size() + 1);
  if (symlink(relative.c_str(), link.c_str()) != 0 && errno != EEXIST)
    return Error("cannot make the link " + link);
  return absl::OkStatus();
}

absl::Status RemoveVolatileLink(const std::string& link, const std::string& target) {
  const std::string folder = Parent(target);
  if (IsMountPoint(folder) && umount(folder.c_str()) != 0) return Error("cannot unmount " + folder);
  rmdir(folder.c_str());
  if (unlink(link.c_str()) != 0 && errno != ENOENT) return Error("cannot remove " + link);
  return absl::OkStatus();
}

}  // namespace shim::os
