#include "lib/rpc/listener.h"

#include <absl/strings/str_cat.h>
#include <grpc/grpc_posix.h>
#include <grpc/grpc_security.h>

#include <condition_variable>

#include "lib/base/status.h"

namespace shim::rpc {

struct Listener::State {
  grpc_server* server = NewServer();
  Arrived arrived;

  std::mutex mutex;
  std::condition_variable changed;
  int open_calls = 0;
  bool expecting = false;  // An Arrival is waiting or running.
  bool closing = false;
  bool closed = false;

  template <typename Change>
  void Update(Change change) {
    const std::lock_guard lock(mutex);
    change();
    if (closing) changed.notify_all();
  }
};

class Listener::Arrival : public Pending {
 public:
  static void Expect(const std::shared_ptr<State>& state) {
    auto owned = std::make_unique<Arrival>();
    Arrival& arrival = *owned;
    arrival.state_ = state;
    grpc_call_details_init(&arrival.details_);
    state->Update([&] {
      state->expecting = !state->closing;
      if (state->closing) return;
      grpc_server_request_call(state->server, &arrival.call_, &arrival.details_, &arrival.metadata_,
                               SharedQueue(), SharedQueue(), Tag(std::move(owned)));
    });
  }

  ~Arrival() override {
    grpc_call_details_destroy(&details_);
    grpc_metadata_array_destroy(&metadata_);
  }

 private:
  void Complete(bool ok) override {
    if (ok) Admit();
    AfterNextCompletion([state = state_] { Expect(state); });
  }

  void Admit() {
    int open_calls = 0;
    state_->Update([&] { open_calls = ++state_->open_calls; });
    std::shared_ptr<void> ticket(
        nullptr, [state = state_](void*) { state->Update([&] { --state->open_calls; }); });
    const auto call = Incoming::Begin(CallHandle(call_, grpc_call_unref),
                                      {.method = TextOf(details_.method),
                                       .metadata = MetadataOf(metadata_),
                                       .timeout = TimeUntil(details_.deadline)},
                                      std::move(ticket));
    if (open_calls <= kMaxOpenCalls) return state_->arrived(call);
    call->Answer(Failure(absl::StatusCode::kResourceExhausted,
                         absl::StrCat("more than ", kMaxOpenCalls, " calls are open at once")));
  }

  std::shared_ptr<State> state_;
  grpc_call* call_ = nullptr;
  grpc_call_details details_{};
  grpc_metadata_array metadata_{};
};

absl::StatusOr<std::unique_ptr<Listener>> Listener::Listen(const std::string& path, bool owner_only,
                                                           Arrived arrived,
                                                           Acceptor::Accepted posted) {
  std::unique_ptr<Listener> listener(new Listener);
  listener->state_ = std::make_shared<State>();
  listener->state_->arrived = std::move(arrived);
  grpc_server* server = listener->state_->server;
  grpc_server_register_completion_queue(server, SharedQueue(), nullptr);
  grpc_server_start(server);
  Arrival::Expect(listener->state_);
  const auto accepted = [server](int fd) {
    grpc_server_credentials* plain = grpc_insecure_server_credentials_create();
    grpc_server_add_channel_from_fd(server, fd, plain);
    grpc_server_credentials_release(plain);
  };
  ASSIGN_OR_RETURN(listener->acceptor_,
                   Acceptor::Listen(path, owner_only, accepted, std::move(posted)));
  return listener;
}

bool Listener::Drain(absl::Duration grace) {
  acceptor_.reset();
  std::unique_lock lock(state_->mutex);
  if (!std::exchange(state_->closing, true)) {
    grpc_server_shutdown_and_notify(state_->server, SharedQueue(), TagFor([state = state_](bool) {
                                      state->Update([&] { state->closed = true; });
                                    }));
  }
  return state_->changed.wait_for(lock, absl::ToChronoNanoseconds(std::min(grace, absl::Hours(24))),
                                  [this] { return state_->open_calls == 0 && !state_->expecting; });
}

Listener::~Listener() {
  Drain(absl::ZeroDuration());
  grpc_server_cancel_all_calls(state_->server);
  std::unique_lock lock(state_->mutex);
  state_->changed.wait(lock, [this] { return state_->closed && !state_->expecting; });
  lock.unlock();
  grpc_server_destroy(state_->server);
}

}  // namespace shim::rpc
