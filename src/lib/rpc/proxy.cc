#include "lib/rpc/proxy.h"

#include "lib/base/status.h"
#include "lib/rpc/batch.h"
#include "lib/rpc/incoming.h"
#include "lib/rpc/listener.h"
#include "lib/rpc/upstream.h"

namespace shim::rpc {
namespace {

using Relayed = std::function<void(const std::string& first_message, const Status&)>;

// Joins two calls of any shape, one message at a time each way, so that a slow reader slows the
// writer. Everything happens on the shared queue's thread.
class Joint : public std::enable_shared_from_this<Joint> {
 public:
  Joint(std::shared_ptr<Incoming> caller, CallHandle callee, Relayed done)
      : caller_(std::move(caller)), callee_(std::move(callee)), done_(std::move(done)) {}

  void Start(bool wait_for_ready) {
    const auto self = shared_from_this();
    auto batch = std::make_unique<Batch>();
    batch->SendHeaders(caller_->request().metadata, wait_for_ready);
    Batch::Start(std::move(batch), callee_, [self](Batch&) { self->PassRequest(); });
    StartOne(&Batch::ReceiveHeaders, callee_, [self](Batch& received) {
      // Empty ones wait for what follows: a callee that fails at once sends none at all.
      const Metadata headers = received.Headers();
      if (!headers.empty()) self->caller_->SendHeaders(headers);
      self->PassResponse();
    });
    StartOne(&Batch::ReceiveStatus, callee_, [self](Batch& received) {
      received.ReadStatus(self->end_);
      self->PartEnded();
    });
    caller_->OnLeft([self] { self->Abandon(); });
  }

 private:
  void PassRequest() {
    StartOne(&Batch::ReceiveMessage, caller_->handle(), [self = shared_from_this()](Batch& read) {
      // A request that broke off must not look complete to the callee.
      if (!read.ok() || self->caller_->Left()) return self->Abandon();
      std::optional<std::string> message = read.TakeMessage();
      if (!message) return StartOne(&Batch::SendClose, self->callee_, nullptr);
      if (!self->first_) self->first_ = message->size() <= kMaxKeptBytes ? *message : "";
      auto batch = std::make_unique<Batch>();
      batch->SendMessage(*std::move(message));
      Batch::Start(std::move(batch), self->callee_, [self](Batch& sent) {
        if (sent.ok()) self->PassRequest();
      });
    });
  }

  void PassResponse() {
    StartOne(&Batch::ReceiveMessage, callee_, [self = shared_from_this()](Batch& read) {
      std::optional<std::string> message = read.TakeMessage();
      if (!message) return self->PartEnded();
      self->caller_->Send(*std::move(message), [self](bool sent) {
        if (sent) return self->PassResponse();
        self->Abandon();
        self->PartEnded();
      });
    });
  }

  void Abandon() { Cancel(callee_, absl::StatusCode::kCancelled, "the caller left"); }

  void PartEnded() {
    if (--parts_left_ > 0) return;
    caller_->Answer(end_);
    done_(first_.value_or(""), end_.status);
  }

  std::shared_ptr<Incoming> caller_;
  CallHandle callee_;
  Relayed done_;
  std::optional<std::string> first_;
  Response end_;
  int parts_left_ = 2;  // The callee's messages, and its status.
};

}  // namespace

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
      const Upstream::Outgoing callee = upstream->Open(call->request());
      const auto report = [self = shared_from_this(), call, start](const std::string& first,
                                                                   const Status& end) {
        self->Report(*call, first, end, start);
      };
      return std::make_shared<Joint>(call, callee.call, report)->Start(callee.wait_for_ready);
    }
    call->ReadBody([this, call, route, start](bool has_body) {
      if (route == Route::kTake && has_body) return hooks.take(call);
      std::optional<std::string> body;
      if (has_body) body = call->TakeBody();
      std::string kept = body && body->size() <= kMaxKeptBytes ? *body : "";
      Forward(call, std::move(body), std::move(kept), nullptr, start);
    });
  }

  void Forward(const std::shared_ptr<Call>& call, std::optional<std::string> body, std::string kept,
               Adjust adjust, Clock::time_point start) {
    auto done = [self = shared_from_this(), call, kept = std::move(kept),
                 adjust = std::move(adjust), start](Response response) {
      if (adjust) adjust(response);
      const Status status = response.status;
      call->Answer(std::move(response));
      self->Report(*call, kept, status, start);
    };
    const Upstream::Outgoing callee = upstream->Open(call->request());
    Exchange(callee.call, call->request().metadata, std::move(body), callee.wait_for_ready,
             std::move(done));
    call->OnLeft([weak = std::weak_ptr(callee.call)] {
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

absl::Status Proxy::Listen(const std::string& path, std::function<void(int)> posted) {
  const auto arrived = [state = state_.get()](const std::shared_ptr<Incoming>& call) {
    state->Arrived(call);
  };
  ASSIGN_OR_RETURN(state_->listener, Listener::Listen(path, false, arrived, std::move(posted)));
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

void Proxy::Forward(const std::shared_ptr<Call>& call, std::string body, std::string kept,
                    Adjust adjust) {
  state_->Forward(call, std::move(body), std::move(kept), std::move(adjust), State::Clock::now());
}

}  // namespace shim::rpc
