#pragma once

#include <string>
#include <vector>

// Where the admin service is. Shims can overlap on one state folder, as two Nomad allocations do
// during an update, so each takes the first socket whose lock is free.
namespace shim::admin {

inline constexpr char kDescribe[] = "/csishim.admin.Admin/Describe";
inline constexpr char kExamine[] = "/csishim.admin.Admin/Examine";
inline constexpr char kRelease[] = "/csishim.admin.Admin/Release";

struct SocketPaths {
  std::string socket;
  std::string lock;
};

inline std::vector<SocketPaths> SocketsIn(const std::string& state_dir) {
  std::vector<SocketPaths> all;
  for (const char* name : {"/admin", "/admin-2", "/admin-3", "/admin-4"}) {
    all.push_back({state_dir + name + ".sock", state_dir + name + ".lock"});
  }
  return all;
}

}  // namespace shim::admin
