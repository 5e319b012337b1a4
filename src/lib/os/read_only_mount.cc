#include "lib/os/read_only_mount.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>

#include "lib/os/descriptor.h"

namespace shim::os {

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

}  // namespace shim::os
