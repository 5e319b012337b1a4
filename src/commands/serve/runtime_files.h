#pragma once

#include <string>
#include <vector>

#include "lib/os/descriptor.h"

namespace shim::serve {

// The socket and the folders that a shim occupies. Leaving removes the folders that were made for
// it and are still unused, so a start that fails changes nothing.
class RuntimeFiles {
 public:
  RuntimeFiles() = default;
  RuntimeFiles(const RuntimeFiles&) = delete;
  RuntimeFiles& operator=(const RuntimeFiles&) = delete;
  ~RuntimeFiles();

  // Keeps other shims off `path` from now on, although nothing listens there yet.
  absl::Status ClaimSocket(const std::string& path);
  // A free path that only this user can reach. Call ClaimSocket first.
  absl::StatusOr<std::string> PrivateSocket(const std::string& name);
  absl::Status MakeFolders(const std::string& path, mode_t mode);

 private:
  absl::Status TryToClaim(const std::string& path);

  std::string annex_;  // Beside the socket, because no other place is sure to be writable.
  os::Descriptor lock_;
  std::vector<std::string> files_;
  std::vector<std::string> folders_;  // Parents first.
};

}  // namespace shim::serve
