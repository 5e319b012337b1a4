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

}  // namespace shim::os
