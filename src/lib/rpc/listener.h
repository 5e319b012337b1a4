#pragma once

#include "lib/rpc/incoming.h"
#include "lib/rpc/socket.h"

namespace shim::rpc {

// Hands over each call on a socket as soon as its headers are there, on the shared queue's thread.
class Listener {
 public:
  using Arrived = std::function<void(const std::shared_ptr<Incoming>&)>;

  static absl::StatusOr<std::unique_ptr<Listener>> Listen(const std::string& path, bool owner_only,
                                                          Arrived arrived,
                                                          Acceptor::Accepted posted = nullptr);
  // Cancels all calls. Afterwards none of them has a step left to complete.
  ~Listener();

  bool Drain(absl::Duration grace);

 private:
  struct State;
  class Arrival;
  Listener() = default;

  std::shared_ptr<State> state_;
  std::unique_ptr<Acceptor> acceptor_;
};

}  // namespace shim::rpc
