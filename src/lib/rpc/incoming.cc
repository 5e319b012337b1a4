#include "lib/rpc/incoming.h"

namespace shim::rpc {

std::shared_ptr<Incoming> Incoming::Begin(CallHandle call, Request request,
                                          std::shared_ptr<void> ticket) {
  auto incoming = std::make_shared<Incoming>();
  incoming->request_ = std::move(request);
  incoming->call_ = call;
  incoming->ticket_ = std::move(ticket);
  AfterNextCompletion([incoming, call = std::move(call)] {
    StartOne(&Batch::ReceiveClose, call, [incoming](Batch&) { incoming->Closed(); });
  });
  return incoming;
}

void Incoming::Closed() {
  std::unique_lock lock(mutex_);
  const CallHandle call = std::move(call_);
  const std::shared_ptr<void> ticket = std::move(ticket_);
  const std::function<void()> notify = std::exchange(on_left_, nullptr);
  const bool left = left_ = !answered_;
  lock.unlock();
  if (left && notify) notify();
}

CallHandle Incoming::handle() const {
  const std::lock_guard lock(mutex_);
  return call_;
}

void Incoming::Answer(Response response) {
  std::unique_lock lock(mutex_);
  if (left_ || std::exchange(answered_, true)) return;
  const bool needs_headers = !std::exchange(sent_headers_, true);
  CallHandle call = call_;
  std::shared_ptr<void> ticket = ticket_;
  lock.unlock();

  auto batch = std::make_unique<Batch>();
  if (needs_headers) batch->SendHeaders(response.headers);
  if (response.body) batch->SendMessage(*std::move(response.body));
  batch->SendStatus(response.status, response.trailers);
  Batch::Start(std::move(batch), std::move(call), [ticket = std::move(ticket)](Batch&) {});
}

bool Incoming::Left() const {
  const std::lock_guard lock(mutex_);
  return left_;
}

void Incoming::OnLeft(std::function<void()> notify) {
  std::unique_lock lock(mutex_);
  if (!left_) {
    if (call_ != nullptr) on_left_ = std::move(notify);
    return;
  }
  lock.unlock();
  notify();
}

void Incoming::SendHeaders(const Metadata& headers) {
  {
    const std::lock_guard lock(mutex_);
    if (std::exchange(sent_headers_, true)) return;
  }
  auto batch = std::make_unique<Batch>();
  batch->SendHeaders(headers);
  Batch::Start(std::move(batch), handle(), nullptr);
}

void Incoming::Send(std::string message, std::function<void(bool)> sent) {
  SendHeaders({});
  auto batch = std::make_unique<Batch>();
  batch->SendMessage(std::move(message));
  Batch::Start(std::move(batch), handle(),
               [sent = std::move(sent)](Batch& completed) { sent(completed.ok()); });
}

void Incoming::ReadBody(std::function<void(bool)> then) {
  StartOne(&Batch::ReceiveMessage, handle(),
           [self = shared_from_this(), then = std::move(then)](Batch& batch) {
             if (!batch.ok()) return;
             std::optional<std::string> body = batch.TakeMessage();
             const bool arrived = body.has_value();
             if (arrived) self->request_.body = *std::move(body);
             then(arrived);
           });
}

}  // namespace shim::rpc
