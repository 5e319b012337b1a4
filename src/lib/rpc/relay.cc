#include "lib/rpc/relay.h"

namespace shim::rpc {
namespace {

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

void Relay(const std::shared_ptr<Incoming>& caller, const Upstream::Outgoing& callee,
           Relayed done) {
  std::make_shared<Joint>(caller, callee.call, std::move(done))->Start(callee.wait_for_ready);
}

}  // namespace shim::rpc
