#pragma once

#include <memory>
#include <string>
#include <thread>

#include "commands/sample/connection.h"

namespace shim::sample {

// One of the node's /dev/nbdN, connected to a disk of the disk server for as long as this exists.
class NbdDevice {
 public:
  static constexpr int64_t kBlockSize = 4096;  // Of the file system too.

  // `name` is the device that the attach has named.
  static absl::StatusOr<std::unique_ptr<NbdDevice>> Connect(const std::string& server,
                                                            const std::string& name);
  NbdDevice(std::string server, std::string name, Connection connection);
  ~NbdDevice();

  // Takes on the size that the disk has now, and returns it.
  absl::StatusOr<int64_t> Rescan() const;
  // In any mount namespace.
  bool IsMounted() const;
  bool IsMountedAt(const std::string& folder) const;
  const std::string& path() const { return path_; }

 private:
  absl::Status Start();

  const std::string server_;
  const std::string name_;
  const Connection connection_;
  std::string path_;
  os::Descriptor device_;
  std::thread thread_;
};

}  // namespace shim::sample
