#include "lib/rpc/client.h"

#include "lib/rpc/batch.h"
#include "lib/rpc/exchange.h"

namespace shim::rpc {

struct Stream::State {
  Channel channel;
  Response response;
  bool has_headers = false;
  bool has_status = false;
  OwnQueue queue;
  CallHandle call;

  bool Run(std::unique_ptr<Batch> batch, const Batch::Done& read = nullptr) {
    bool done = false;
    bool ok = false;
    Batch::Start(std::move(batch), call, [&](Batch& completed) {
      if (read) read(completed);
      ok = completed.ok();
      done = true;
    });
    queue.RunUntil(done);
    return ok;
  }
};

Stream::Stream() : state_(std::make_unique<State>()) {}

Stream::~Stream() {
  if (!state_->has_status) Cancel(state_->call, absl::StatusCode::kCancelled, "cancelled");
}

bool Stream::Write(std::string message) {
  auto batch = std::make_unique<Batch>();
  batch->SendMessage(std::move(message));
  return state_->Run(std::move(batch));
}

void Stream::CloseWrites() {
  auto batch = std::make_unique<Batch>();
  batch->SendClose();
  state_->Run(std::move(batch));
}

std::optional<std::string> Stream::Read() {
  std::optional<std::string> message;
  auto batch = std::make_unique<Batch>();
  batch->ReceiveMessage();
  state_->Run(std::move(batch), [&](Batch& completed) { message = completed.TakeMessage(); });
  return message;
}

Response Stream::Finish() {
  while (Read()) {
  }
  state_->queue.RunUntil(state_->has_headers);
  state_->queue.RunUntil(state_->has_status);
  return state_->response;
}

Client::Client(const std::string& path, bool patient)
    : channel_(NewChannel(path)), patient_(patient) {}

Response Client::Call(Request request) const {
  Response response;
  bool done = false;
  OwnQueue queue;
  Exchange(NewCall(channel_, queue.get(), request), request.metadata, std::move(request.body),
           patient_, [&](Response answer) {
             response = std::move(answer);
             done = true;
           });
  queue.RunUntil(done);
  return response;
}

std::unique_ptr<Stream> Client::Open(const Request& request) const {
  std::unique_ptr<Stream> stream(new Stream);
  Stream::State* state = stream->state_.get();
  state->channel = channel_;
  state->call = NewCall(channel_, state->queue.get(), request);
  auto batch = std::make_unique<Batch>();
  batch->SendHeaders(request.metadata, patient_);
  state->Run(std::move(batch));
  StartOne(&Batch::ReceiveHeaders, state->call, [state](Batch& completed) {
    state->response.headers = completed.Headers();
    state->has_headers = true;
  });
  StartOne(&Batch::ReceiveStatus, state->call, [state](Batch& completed) {
    completed.ReadStatus(state->response);
    state->has_status = true;
  });
  return stream;
}

}  // namespace shim::rpc
