#include "lib/rpc/proxy.h"

#include "lib/base/status.h"
#include "lib/rpc/exchange.h"
#include "lib/rpc/listener.h"
#include "lib/rpc/relay.h"
#include "lib/rpc/upstream.h"

namespace shim::rpc {

struct Proxy::State : std::enable_shared_from_this<State> {
  using Clock = std::chrono::steady_clock;

  ProxyHooks hooks;
  std::shared_ptr<Upstream> upstream;
  std::unique_ptr<Listener> listener;
  std::mutex mutex;  // Held during the hooks that can come after the listener has gone.
  bool destroyed = false;

  void Arrived(const std::shared_ptr<Incoming>& call) {
    const Clock::time_point start = Clock::now();
    const Route route = hooks.route(call->request().method);
    if (route == Route::kStream) {
      Relay(call, upstream->Open(call->request()),
            [self = shared_from_this(), call, start](const std::string& first, const Status& end) {
              self->Report(*call, first, end, start);
            });
      return;
    }
    call->ReadBody([this, call, route, start](bool has_body) {
      if (route == Route::kTake && has_body) return hooks.take(call);
      std::optional<std::string> body;
      if (has_body) {
        const bool keep = call->request().body.size() <= kMaxKeptBytes;
        body = keep ? call->request().body : call->TakeBody();
      }
      Forward(*call, std::move(body), [self = shared_from_this(), call, start](Response response) {
        const Status status = response.status;
        call->Answer(std::move(response));
        self->Report(*call, call->request().body, status, start);
      });
    });
  }

  void Forward(Call& call, std::optional<std::string> body,
               std::function<void(Response)> done) const {
    const Upstream::Outgoing callee = upstream->Open(call.request());
    Exchange(callee.call, call.request().metadata, std::move(body), callee.wait_for_ready,
             std::move(done));
    call.OnLeft([weak = std::weak_ptr(callee.call)] {
      Cancel(weak.lock(), absl::StatusCode::kCancelled, "the caller left");
    });
  }

  void Report(const Call& call, const std::string& body, const Status& status,
              Clock::time_point start) {
    const std::lock_guard lock(mutex);
    if (destroyed) return;
    hooks.passed({call.request().method, body, status, absl::FromChrono(Clock::now() - start)});
  }
};

Proxy::Proxy(const std::string& upstream, ProxyHooks hooks) : state_(std::make_shared<State>()) {
  state_->hooks = std::move(hooks);
  state_->upstream = Upstream::Connect(upstream, [weak = std::weak_ptr(state_)](bool connected) {
    const std::shared_ptr<State> state = weak.lock();
    if (state == nullptr) return;
    const std::lock_guard lock(state->mutex);
    if (!state->destroyed) state->hooks.connection(connected);
  });
}

Proxy::~Proxy() {
  state_->listener.reset();
  const std::lock_guard lock(state_->mutex);
  state_->destroyed = true;
}

absl::Status Proxy::Listen(const std::string& path) {
  const auto arrived = [state = state_.get()](const std::shared_ptr<Incoming>& call) {
    state->Arrived(call);
  };
  ASSIGN_OR_RETURN(state_->listener, Listener::Listen(path, false, arrived));
  return absl::OkStatus();
}

bool Proxy::Drain(absl::Duration grace) {
  return state_->listener == nullptr || state_->listener->Drain(grace);
}

void Proxy::Send(Request request, std::function<void(Response)> done) {
  const Upstream::Outgoing callee = state_->upstream->Open(request);
  Exchange(callee.call, request.metadata, std::move(request.body), callee.wait_for_ready,
           std::move(done));
}

void Proxy::Forward(Call& call, std::string body, std::function<void(Response)> done) {
  state_->Forward(call, std::move(body), std::move(done));
}

}  // namespace shim::rpc
