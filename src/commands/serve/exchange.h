#pragma once

#include "commands/serve/mailbox.h"
#include "lib/async/future.h"
#include "lib/rpc/proxy.h"

namespace shim::serve {

// Sends one call to the plugin. The future is resolved on the loop.
inline async::Future<rpc::Response> Exchange(rpc::Proxy& proxy, std::shared_ptr<Mailbox> mailbox,
                                             rpc::Request request) {
  async::Future<rpc::Response> future;
  proxy.Send(std::move(request), [mailbox = std::move(mailbox), future](rpc::Response response) {
    mailbox->Post([future, response = std::move(response)]() mutable {
      future.Resolve(std::move(response));
    });
  });
  return future;
}

}  // namespace shim::serve
