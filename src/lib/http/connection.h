#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <chrono>
#include <memory>
#include <span>
#include <string_view>

#include "lib/http/endpoint.h"

namespace shim::http {

// When to stop waiting: at a time, or once a descriptor becomes readable.
class Patience {
 public:
  Patience(absl::Duration timeout, int cancel_fd);

  // Fails once patience has ended, even if `fd` is ready: a server that never pauses times out too.
  absl::Status Await(int fd, short events) const;

 private:
  absl::Duration timeout_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  int cancel_fd_;
};

class Connection {
 public:
  virtual ~Connection() = default;
  virtual absl::StatusOr<size_t> Read(std::span<char> into) = 0;  // 0 at the end.
  virtual absl::Status Write(std::string_view bytes) = 0;
};

// A plain connection, whose every wait is bound by `patience`.
absl::StatusOr<std::unique_ptr<Connection>> Dial(const Endpoint& endpoint,
                                                 const Patience& patience);

}  // namespace shim::http
