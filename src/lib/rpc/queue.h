#pragma once

#include <grpc/grpc.h>

#include <functional>
#include <memory>
#include <string>

#include "lib/rpc/message.h"

// This folder's own view of gRPC's core API. It is used in place of the C++ one because it lets a
// proxy choose what is sent together, and reports bad metadata instead of aborting.
namespace shim::rpc {

// Something that gRPC will complete. Its address is the tag.
class Pending {
 public:
  virtual ~Pending() = default;
  virtual void Complete(bool ok) = 0;
};

// gRPC orders what it is given before giving it back, but out of TSan's sight. These tell TSan.
void HandToGrpc(void* object);
void TakeFromGrpc(void* object);

// Hands `pending` to a queue, which completes and then deletes it.
void* Tag(std::unique_ptr<Pending> pending);

template <typename Done>
void* TagFor(Done done) {
  struct Callback : Pending {
    explicit Callback(Done function) : done(std::move(function)) {}
    void Complete(bool ok) override { done(ok); }
    Done done;
  };
  return Tag(std::make_unique<Callback>(std::move(done)));
}

// The queue of all servers in the process, with its one thread. gRPC's pollers take turns at every
// descriptor, so a second thread would cost calls a hop even while it had nothing to do.
grpc_completion_queue* SharedQueue();

// On that thread, lets one completion that is ready go first. On any other, runs `work` at once.
// A call's steps mostly complete in pairs, and the second is what passes the call on.
void AfterNextCompletion(std::function<void()> work);

// A queue that the calling thread runs itself.
class OwnQueue {
 public:
  OwnQueue();
  OwnQueue(const OwnQueue&) = delete;
  OwnQueue& operator=(const OwnQueue&) = delete;
  ~OwnQueue();  // Completes what is left.

  grpc_completion_queue* get() const { return queue_; }
  void RunUntil(const bool& done);

 private:
  grpc_completion_queue* queue_;
};

using CallHandle = std::shared_ptr<grpc_call>;
using Channel = std::shared_ptr<grpc_channel>;

grpc_server* NewServer();
Channel NewChannel(const std::string& path);
CallHandle NewCall(const Channel& channel, grpc_completion_queue* queue, const Request& request);
void Cancel(const CallHandle& call, absl::StatusCode code, const std::string& message);

// On the monotonic clock.
gpr_timespec DeadlineIn(absl::Duration timeout);
absl::Duration TimeUntil(gpr_timespec deadline);

}  // namespace shim::rpc
