#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

#include "lib/http/client.h"

namespace shim::http {

// Serves HTTP/1.1 on the connections to a Unix socket that it is given.
class Server {
 public:
  // From any thread, at any later time. Without a response, the connection is closed.
  using Respond = std::function<void(std::optional<Response>)>;
  // It runs on the server's thread, and must not block.
  using Handler = std::function<void(std::string target, std::string body, Respond)>;

  explicit Server(Handler handler);
  ~Server();

  // Takes over the descriptor. Always from the same thread.
  void Adopt(int connection);

 private:
  struct State;
  class Connection;

  const std::shared_ptr<State> state_;
  std::thread thread_;
};

}  // namespace shim::http
