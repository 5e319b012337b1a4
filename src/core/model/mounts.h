#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "lib/base/mount.h"

namespace shim::core {

using base::Mount;
using base::MountTable;

// Whether anything is mounted at or below `path`.
bool IsMounted(const MountTable& table, const std::string& path);

// How an engine names a plugin's paths: BASE/`stagings`/.../TAIL and BASE/`publishes`/.../TAIL.
struct PathLayout {
  std::string_view stagings;
  std::string_view publishes;
  int tail_components = 0;  // A stage and its publishes end in the same ones.

  // Each BASE that a staging path can have, the longest first. A base folder or a namespace may
  // have the same name as `stagings`.
  std::vector<std::string> BasesOf(const std::string& staging_path) const;
};

// The mounts that publish what is staged at `staging_path`. `foreign` holds paths known to be other
// volumes', which can look the same when they share a network file system.
std::vector<std::string> PublishesOf(const MountTable& table,
                                     const std::vector<PathLayout>& layouts,
                                     const std::string& staging_path,
                                     const std::set<std::string>& foreign);

// One of `paths` at which the whole of a disk is mounted that is mounted nowhere else.
std::optional<std::string> OwnFileSystem(const MountTable& table,
                                         const std::set<std::string>& paths);

}  // namespace shim::core
