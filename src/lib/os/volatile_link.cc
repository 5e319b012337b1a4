#include "lib/os/volatile_link.h"

#include <sys/mount.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::os {
namespace {

bool IsMountPoint(const std::string& folder) {
  struct stat inside {};
  struct stat outside {};
  return stat(folder.c_str(), &inside) == 0 && stat(Parent(folder).c_str(), &outside) == 0 &&
         inside.st_dev != outside.st_dev;
}

}  // namespace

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
