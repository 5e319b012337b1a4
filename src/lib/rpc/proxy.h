#pragma once

#include "lib/rpc/call.h"

namespace shim::rpc {

// A request of this size or less is kept while it is passed on, to say what the call was about.
inline constexpr size_t kMaxKeptBytes = 1 << 20;

enum class Route {
  kStream,  // Passed on message by message, which suits a call of any shape.
  kUnary,   // Passed on whole, which is quicker.
  kTake,    // Unary, and given to the owner to answer.
};

// A call that was passed on and has ended. Its answer is already on its way.
struct Passed {
  const std::string& method;
  const std::string& body;  // Of a stream, the first message. Empty if it was large.
  const Status& status;
  absl::Duration duration;
};

// These run on gRPC's one thread, and must not block.
struct ProxyHooks {
  std::function<Route(const std::string& method)> route;
  Handler take;
  std::function<void(const Passed&)> passed;
  std::function<void(bool connected)> connection;  // To the upstream socket, whenever it changes.
};

// Passes calls from one socket to another, with their metadata, deadline, status and cancellation.
//
// Calls are held until the upstream socket has been reached once. If it is lost after that, each
// waits a second for it and then fails with UNAVAILABLE.
class Proxy {
 public:
  Proxy(const std::string& upstream, ProxyHooks hooks);
  // Cancels the calls that came in. No hook runs afterwards, but a `done` may.
  ~Proxy();

  // `posted`, if it is set, takes over the connections that speak HTTP/1.
  absl::Status Listen(const std::string& path, std::function<void(int)> posted = nullptr);
  // Takes no more calls, and waits up to `grace` for those in progress. True if none is left.
  bool Drain(absl::Duration grace);

  // A unary call upstream, from any thread. `done` runs on gRPC's.
  void Send(Request request, std::function<void(Response)> done);
  // Passes on a call that was taken after all, with this `body`. `kept` is what the hook may know
  // of the request, and `adjust` may change the answer.
  using Adjust = std::function<void(Response&)>;
  void Forward(const std::shared_ptr<Call>& call, std::string body, std::string kept = "",
               Adjust adjust = nullptr);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace shim::rpc
