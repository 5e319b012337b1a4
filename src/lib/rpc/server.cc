#include "lib/rpc/server.h"

#include <condition_variable>
#include <deque>
#include <thread>

#include "lib/base/status.h"
#include "lib/rpc/listener.h"

namespace shim::rpc {
namespace {

// As many threads as there have been calls at once.
class HandlerThreads {
 public:
  explicit HandlerThreads(Handler handler) : handler_(std::move(handler)) {}

  ~HandlerThreads() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  void Run(std::shared_ptr<Call> call) {
    const std::lock_guard lock(mutex_);
    calls_.push_back(std::move(call));
    if (calls_.size() > idle_) threads_.emplace_back([this] { Serve(); });
    changed_.notify_one();
  }

 private:
  void Serve() {
    std::unique_lock lock(mutex_);
    while (true) {
      ++idle_;
      changed_.wait(lock, [this] { return stopping_ || !calls_.empty(); });
      --idle_;
      if (calls_.empty()) return;
      std::shared_ptr<Call> call = std::move(calls_.front());
      calls_.pop_front();
      lock.unlock();
      handler_(std::exchange(call, nullptr));
      lock.lock();
    }
  }

  Handler handler_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<std::shared_ptr<Call>> calls_;
  std::vector<std::thread> threads_;
  size_t idle_ = 0;
  bool stopping_ = false;
};

}  // namespace

struct Server::State {
  Handler handler;
  std::optional<HandlerThreads> threads;
  std::unique_ptr<Listener> listener;  // Last, so that calls end before their threads are joined.
};

Server::Server() : state_(std::make_unique<State>()) {}
Server::~Server() = default;

absl::StatusOr<std::unique_ptr<Server>> Server::Listen(const std::string& path, Handler handler,
                                                       const ServerOptions& options) {
  std::unique_ptr<Server> server(new Server);
  State* state = server->state_.get();
  if (options.inline_handler) {
    state->handler = std::move(handler);
  } else {
    state->threads.emplace(std::move(handler));
    state->handler = [state](const std::shared_ptr<Call>& call) { state->threads->Run(call); };
  }
  const auto arrived = [state](const std::shared_ptr<Incoming>& call) {
    call->ReadBody([state, call](bool) { state->handler(call); });
  };
  ASSIGN_OR_RETURN(state->listener, Listener::Listen(path, options.owner_only, arrived));
  return server;
}

void Server::Drain(absl::Duration grace) { state_->listener->Drain(grace); }

}  // namespace shim::rpc
