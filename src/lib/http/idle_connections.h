#pragma once

#include <mutex>

#include "lib/http/connection.h"

namespace shim::http {

// The connections that wait for a further request. Any thread may use it.
class IdleConnections {
 public:
  // The newest, if it was used within `longest_idle` and the server has not closed it. Else null.
  std::unique_ptr<Connection> Take(std::chrono::milliseconds longest_idle);
  void Put(std::unique_ptr<Connection> connection);

  static constexpr std::chrono::milliseconds kLife{5000};

 private:
  using Clock = std::chrono::steady_clock;

  std::mutex mutex_;
  std::vector<std::pair<Clock::time_point, std::unique_ptr<Connection>>> idle_;  // Oldest first.
};

}  // namespace shim::http
