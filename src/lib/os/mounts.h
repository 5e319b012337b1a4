#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

#include "lib/base/mount.h"

namespace shim::os {

// A line that is cut or garbled fails the whole table: a mount that is missing from it would pass
// for one that is gone.
absl::StatusOr<base::MountTable> ParseMounts(std::string_view mountinfo);

// The table as that process sees it: a pid, or "self".
absl::StatusOr<base::MountTable> ReadMounts(const std::string& process = "self");

// Whether mounts made at `path` reach other mount namespaces, by the mount that holds it.
absl::StatusOr<bool> IsShared(std::string_view mountinfo, const std::string& path);
absl::StatusOr<std::string> ReadMountinfo(const std::string& process = "self");

// A remount changes only this namespace's copy of a mount. So this puts a read-only clone in the
// mount's place, which propagates as it is.
absl::Status MakeReadOnly(const std::string& path);

// From then on, every read and write of the file system at `path` fails, and nothing that it has
// cached reaches its disk. That leaves the disk as a power cut would. ext4, XFS and F2FS have this.
absl::Status ShutDownFileSystem(const std::string& path);

// A symbolic link into a tmpfs of its own, which dangles once that is unmounted. `target` is
// FOLDER/NAME, where FOLDER lies beside `link`. Both functions may be repeated.

// It replaces an empty folder at `link`, and fails for one that holds files or a mount.
absl::Status MakeVolatileLink(const std::string& link, const std::string& target);
// It fails while something is mounted at `target`.
absl::Status RemoveVolatileLink(const std::string& link, const std::string& target);

}  // namespace shim::os
