#pragma once

#include <future>

#include "lib/rpc/batch.h"
#include "lib/rpc/client.h"
#include "lib/rpc/incoming.h"

namespace shim::rpc {

// A call of any shape, for one thread. Destroying it cancels the call.
class Stream {
 public:
  // The request's body is not sent.
  Stream(const Client& client, const Request& request)
      : channel_(client.channel()), call_(NewCall(channel_, queue_.get(), request)) {
    Run([&](Batch& batch) { batch.SendHeaders(request.metadata, client.patient()); });
    StartOne(&Batch::ReceiveHeaders, call_, [this](Batch& completed) {
      response_.headers = completed.Headers();
      has_headers_ = true;
    });
    StartOne(&Batch::ReceiveStatus, call_, [this](Batch& completed) {
      completed.ReadStatus(response_);
      has_status_ = true;
    });
  }
  ~Stream() {
    if (!has_status_) Cancel(call_, absl::StatusCode::kCancelled, "cancelled");
  }

  bool Write(std::string message) {
    return Run([&](Batch& batch) { batch.SendMessage(std::move(message)); });
  }
  void CloseWrites() { Run(&Batch::SendClose); }

  // Nothing once the server has finished.
  std::optional<std::string> Read() {
    std::optional<std::string> message;
    Run(&Batch::ReceiveMessage, [&](Batch& completed) { message = completed.TakeMessage(); });
    return message;
  }

  // Skips what has not been read.
  Response Finish() {
    while (Read()) {
    }
    queue_.RunUntil(has_headers_);
    queue_.RunUntil(has_status_);
    return response_;
  }

 private:
  bool Run(const std::function<void(Batch&)>& fill, const Batch::Done& read = nullptr) {
    auto batch = std::make_unique<Batch>();
    fill(*batch);
    bool done = false;
    bool ok = false;
    Batch::Start(std::move(batch), call_, [&](Batch& completed) {
      if (read) read(completed);
      ok = completed.ok();
      done = true;
    });
    queue_.RunUntil(done);
    return ok;
  }

  Channel channel_;
  Response response_;
  bool has_headers_ = false;
  bool has_status_ = false;
  OwnQueue queue_;
  CallHandle call_;
};

inline std::unique_ptr<Stream> Open(const Client& client, const Request& request) {
  return std::make_unique<Stream>(client, request);
}

// The server's side of a stream. These block, so they are not for an inline handler.

// False if the caller has left.
inline bool WriteTo(Call& call, std::string message) {
  const auto sent = std::make_shared<std::promise<bool>>();
  static_cast<Incoming&>(call).Send(std::move(message), [sent](bool ok) { sent->set_value(ok); });
  return sent->get_future().get();
}

// The next message after the first.
inline std::optional<std::string> ReadFrom(Call& call) {
  const auto read = std::make_shared<std::promise<std::optional<std::string>>>();
  StartOne(&Batch::ReceiveMessage, static_cast<Incoming&>(call).handle(),
           [read](Batch& batch) { read->set_value(batch.TakeMessage()); });
  return read->get_future().get();
}

}  // namespace shim::rpc
