#pragma once

#include <string>
#include <vector>

namespace shim::base {

// One line of /proc/PID/mountinfo.
struct Mount {
  int id = 0;
  int parent_id = 0;
  std::string device;  // "major:minor"
  std::string root;    // The folder of that file system which is mounted.
  std::string path;
};

using MountTable = std::vector<Mount>;

}  // namespace shim::base
