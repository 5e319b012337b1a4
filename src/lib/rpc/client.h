#pragma once

#include <memory>

#include "lib/rpc/message.h"

struct grpc_channel;

namespace shim::rpc {

// A call of any shape, for one thread. Destroying it cancels the call.
class Stream {
 public:
  ~Stream();
  bool Write(std::string message);
  void CloseWrites();
  std::optional<std::string> Read();  // Nothing once the server has finished.
  Response Finish();                  // Skips what has not been read.

 private:
  friend class Client;
  struct State;
  Stream();
  std::unique_ptr<State> state_;
};

// Blocking calls to a Unix socket, from any number of threads. It connects when it is first used,
// and again whenever it has to.
class Client {
 public:
  // With `patient`, a call waits for the socket until its time-out. Otherwise it fails at once
  // with UNAVAILABLE.
  explicit Client(const std::string& path, bool patient = false);

  Response Call(Request request) const;
  // The request's body is not sent.
  std::unique_ptr<Stream> Open(const Request& request) const;

 private:
  std::shared_ptr<grpc_channel> channel_;
  bool patient_;
};

}  // namespace shim::rpc
