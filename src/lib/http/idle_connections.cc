#include "lib/http/idle_connections.h"

namespace shim::http {

std::unique_ptr<Connection> IdleConnections::Take(std::chrono::milliseconds longest_idle) {
  const std::lock_guard lock(mutex_);
  const Clock::time_point now = Clock::now();
  std::erase_if(
      idle_, [now](const auto& one) { return now - one.first > kLife || !one.second->IsQuiet(); });
  if (idle_.empty() || now - idle_.back().first > longest_idle) return nullptr;
  std::unique_ptr<Connection> newest = std::move(idle_.back().second);
  idle_.pop_back();
  return newest;
}

void IdleConnections::Put(std::unique_ptr<Connection> connection) {
  const std::lock_guard lock(mutex_);
  idle_.emplace_back(Clock::now(), std::move(connection));
}

}  // namespace shim::http
