#include "lib/rpc/client.h"

#include "lib/rpc/batch.h"

namespace shim::rpc {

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

}  // namespace shim::rpc
