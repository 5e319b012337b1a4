#pragma once

#include <absl/status/statusor.h>

#include "lib/rpc/call.h"

namespace shim::rpc {

struct ServerOptions {
  // Runs the handler on gRPC's one thread, where it must not block. Otherwise each call in progress
  // has a thread to itself.
  bool inline_handler = false;
  bool owner_only = false;  // The socket's mode is 0600.
};

// Serves every method on a Unix socket.
class Server {
 public:
  // Replaces a stale socket, and refuses a live one or any other file.
  static absl::StatusOr<std::unique_ptr<Server>> Listen(const std::string& path, Handler handler,
                                                        const ServerOptions& options = {});
  // Cancels all calls, waits for handlers to return and removes the socket.
  ~Server();

  // Takes no more calls, and waits up to `grace` for those in progress.
  void Drain(absl::Duration grace);

 private:
  struct State;
  Server();
  std::unique_ptr<State> state_;
};

}  // namespace shim::rpc
