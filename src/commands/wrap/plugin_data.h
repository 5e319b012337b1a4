#pragma once

#include "commands/wrap/plugin.h"

// A plugin can write anywhere in its root file system, and some keep their volumes there. Docker
// deletes it with the plugin, so a swap moves those files to the new plugin.
namespace shim::wrap {

struct DataPlan {
  std::vector<std::string> moves;  // Paths within the root file system. None is inside another.
  std::set<std::string> data;      // Of these, the ones with content, as the plugin names them.
};

// Decides what moves from `rootfs`, the folder of the `installed` plugin, to `next`. If data would
// be hidden by a new mount, or has no place, the FAILED_PRECONDITION says what to do.
absl::StatusOr<DataPlan> PlanData(const std::string& rootfs, const Source& installed,
                                  const Plugin& next);

// The same files, without those that are moved.
tar::Tree Without(const std::vector<std::string>& moves, tar::Tree files);

}  // namespace shim::wrap
