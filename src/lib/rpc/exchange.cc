#include "lib/rpc/exchange.h"

#include "lib/rpc/batch.h"

namespace shim::rpc {
namespace {

struct Awaited {
  std::function<void(Response)> done;
  Response response;
  bool has_status = false;
  bool has_message = false;

  void FinishIfWhole() {
    if (has_status && has_message) done(std::move(response));
  }
};

// gRPC withholds the status behind a message that nobody reads.
void RefuseSecondMessage(const CallHandle& call) {
  StartOne(&Batch::ReceiveMessage, call, [call](Batch& batch) {
    if (!batch.TakeMessage()) return;
    Cancel(call, absl::StatusCode::kInternal, "more than one answer came to a unary call");
  });
}

}  // namespace

void Exchange(const CallHandle& call, const Metadata& metadata, std::optional<std::string> body,
              bool wait_for_ready, std::function<void(Response)> done) {
  const auto awaited = std::make_shared<Awaited>();
  awaited->done = std::move(done);

  auto batch = std::make_unique<Batch>();
  batch->SendHeaders(metadata, wait_for_ready);
  if (body) batch->SendMessage(*std::move(body));
  batch->SendClose();
  batch->ReceiveHeaders();
  batch->ReceiveMessage();
  Batch::Start(std::move(batch), call, [awaited, call](Batch& first) {
    awaited->response.headers = first.Headers();
    awaited->response.body = first.TakeMessage();
    awaited->has_message = true;
    if (!awaited->has_status && awaited->response.body) {
      AfterNextCompletion([awaited, call] {
        if (!awaited->has_status) RefuseSecondMessage(call);
      });
    }
    awaited->FinishIfWhole();
  });
  StartOne(&Batch::ReceiveStatus, call, [awaited](Batch& last) {
    last.ReadStatus(awaited->response);
    awaited->has_status = true;
    awaited->FinishIfWhole();
  });
}

}  // namespace shim::rpc
