#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <string>

#include "lib/loop/loop.h"

namespace shim::metrics {

// Answers GET /metrics on a thread of its own. Destroy it once the loop has stopped.
class Server {
 public:
  // `address` is HOST:PORT, where HOST is an IP address, "localhost", or empty for all of the
  // host's. `text` runs on the loop for each scrape.
  static absl::StatusOr<std::unique_ptr<Server>> Listen(const std::string& address,
                                                        loop::Loop& loop,
                                                        std::function<std::string()> text);
  ~Server();

  int port() const;

 private:
  struct State;
  Server();
  std::unique_ptr<State> state_;
};

}  // namespace shim::metrics
