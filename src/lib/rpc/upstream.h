#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <mutex>

#include "lib/rpc/queue.h"

namespace shim::rpc {

// A connection that is kept up, and the calls that wait for it.
class Upstream : public std::enable_shared_from_this<Upstream> {
 public:
  struct Outgoing {
    CallHandle call;
    bool wait_for_ready = false;
  };

  static std::shared_ptr<Upstream> Connect(const std::string& path,
                                           std::function<void(bool)> changed);
  Outgoing Open(const Request& request);

 private:
  struct Held {
    std::weak_ptr<grpc_call> call;
    std::chrono::steady_clock::time_point since;
  };

  void Watch();
  void GiveUpOnHeld();

  std::string path_;
  Channel channel_;
  std::function<void(bool)> changed_;

  std::mutex mutex_;
  bool connected_ = false;
  bool reached_ = false;
  std::deque<Held> held_;
};

}  // namespace shim::rpc
