#pragma once

#include <memory>

#include "lib/rpc/message.h"

struct grpc_channel;

namespace shim::rpc {

// Blocking calls to a Unix socket, from any number of threads. It connects when it is first used,
// and again whenever it has to.
class Client {
 public:
  // With `patient`, a call waits for the socket until its time-out. Otherwise it fails at once
  // with UNAVAILABLE.
  explicit Client(const std::string& path, bool patient = false);

  Response Call(Request request) const;
  const std::shared_ptr<grpc_channel>& channel() const { return channel_; }
  bool patient() const { return patient_; }

 private:
  std::shared_ptr<grpc_channel> channel_;
  bool patient_;
};

}  // namespace shim::rpc
