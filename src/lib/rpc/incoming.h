#pragma once

#include <mutex>

#include "lib/rpc/batch.h"
#include "lib/rpc/call.h"

namespace shim::rpc {

// The server's side of a call.
class Incoming : public Call, public std::enable_shared_from_this<Incoming> {
 public:
  // `ticket` is held until the call has ended and its answer has left.
  static std::shared_ptr<Incoming> Begin(CallHandle call, Request request,
                                         std::shared_ptr<void> ticket);

  const Request& request() const override { return request_; }
  std::string TakeBody() override { return std::move(request_.body); }
  void Answer(Response response) override;
  bool Left() const override;
  void OnLeft(std::function<void()> notify) override;

  // Fills in the request's body. `then` learns whether there was one, and does not run if the call
  // has failed, as it does when the message is too large.
  void ReadBody(std::function<void(bool)> then);

  void SendHeaders(const Metadata& headers);
  void Send(std::string message, std::function<void(bool)> sent);
  // Null once the call has ended, so that keeping this object never holds up the server's end.
  CallHandle handle() const;

 private:
  void Closed();

  Request request_;
  mutable std::mutex mutex_;
  CallHandle call_;
  std::shared_ptr<void> ticket_;
  std::function<void()> on_left_;
  bool sent_headers_ = false;
  bool answered_ = false;
  bool left_ = false;
};

}  // namespace shim::rpc
