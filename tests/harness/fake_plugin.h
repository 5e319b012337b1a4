#pragma once

#include <mutex>

#include "harness/caller.h"
#include "lib/rpc/server.h"

namespace shim::harness {

// A plugin in the test's own process, for answers that the sample plugin would never give. Unless
// it is told otherwise it answers every call with an empty message. Handlers may block.
class FakePlugin {
 public:
  using CallPtr = std::shared_ptr<rpc::Call>;

  explicit FakePlugin(std::string socket) : socket_(std::move(socket)) {}

  void Listen();
  void Stop() { server_.reset(); }

  // `method` is one of CSI's short names, or a whole path.
  void On(const std::string& method, rpc::Handler handler);
  void Answers(const std::string& method, const std::string& text);
  void Fails(const std::string& method, Code code, const std::string& message);
  void Hangs(const std::string& method);

  std::vector<rpc::Request> Received(const std::string& method) const;
  // The latest request as text, or nothing.
  std::string Last(const std::string& method) const;

 private:
  void Handle(const CallPtr& call);

  const std::string socket_;
  mutable std::mutex mutex_;
  std::map<std::string, rpc::Handler> handlers_;
  std::map<std::string, std::vector<rpc::Request>> received_;
  std::unique_ptr<rpc::Server> server_;
};

}  // namespace shim::harness
