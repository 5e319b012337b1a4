#pragma once

#include <functional>
#include <thread>

#include "commands/sample/backend.h"
#include "commands/sample/connection.h"

namespace shim::sample {

// What a cloud is to its plugin: it answers the controller's calls, and serves each volume as a
// disk with ext4 on it. The disk is one file in the volume's folder. A read or write succeeds only
// while the attach that named its device still stands.
class DiskServer {
 public:
  using Controller = std::function<absl::StatusOr<std::string>(const std::string& method,
                                                               const std::string& body)>;
  DiskServer(os::Descriptor listener, const Backend& backend, Controller controller);
  // Ends every connection.
  ~DiskServer();

 private:
  void Accept() const;
  absl::Status Serve(const Connection& peer) const;
  absl::Status ServeBlocks(const Connection& peer, const std::string& device) const;

  const os::Descriptor listener_;
  const Backend& backend_;
  const Controller controller_;
  std::thread thread_;
};

}  // namespace shim::sample
