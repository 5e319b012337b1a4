#include "lib/rpc/upstream.h"

namespace shim::rpc {
namespace {

constexpr std::chrono::seconds kRestartGrace(1);
// gRPC's own back-off starts at 100 ms, which would be most of the shim's start-up.
constexpr absl::Duration kFirstRedial = absl::Milliseconds(20);
constexpr absl::Duration kRedial = absl::Milliseconds(100);

}  // namespace

std::shared_ptr<Upstream> Upstream::Connect(const std::string& path,
                                            std::function<void(bool)> changed) {
  auto upstream = std::make_shared<Upstream>();
  upstream->path_ = path;
  upstream->channel_ = NewChannel(path);
  upstream->changed_ = std::move(changed);
  upstream->Watch();
  return upstream;
}

Upstream::Outgoing Upstream::Open(const Request& request) {
  CallHandle call = NewCall(channel_, SharedQueue(), request);
  const std::lock_guard lock(mutex_);
  if (reached_ && !connected_) held_.push_back({call, std::chrono::steady_clock::now()});
  return {std::move(call), !connected_};
}

void Upstream::Watch() {
  const grpc_connectivity_state state = grpc_channel_check_connectivity_state(channel_.get(), 1);
  const bool connected = state == GRPC_CHANNEL_READY;
  std::unique_lock lock(mutex_);
  // It is watched without a time limit, so a second READY means that it broke in between.
  const bool was_connected = std::exchange(connected_, connected);
  const bool reached = reached_ = reached_ || connected;
  if (connected) held_.clear();
  lock.unlock();

  if (was_connected) changed_(false);
  if (connected) {
    changed_(true);
  } else {
    GiveUpOnHeld();
  }
  const absl::Duration redial = reached ? kRedial : kFirstRedial;
  grpc_channel_watch_connectivity_state(
      channel_.get(), state, DeadlineIn(connected ? absl::InfiniteDuration() : redial),
      SharedQueue(), TagFor([weak = weak_from_this()](bool changed) {
        const std::shared_ptr<Upstream> self = weak.lock();
        if (self == nullptr) return;
        if (!changed) grpc_channel_reset_connect_backoff(self->channel_.get());
        self->Watch();
      }));
}

void Upstream::GiveUpOnHeld() {
  const auto limit = std::chrono::steady_clock::now() - kRestartGrace;
  const std::lock_guard lock(mutex_);
  for (; !held_.empty() && held_.front().since <= limit; held_.pop_front()) {
    Cancel(held_.front().call.lock(), absl::StatusCode::kUnavailable,
           "csi-shim: the plugin is not listening on " + path_);
  }
}

}  // namespace shim::rpc
