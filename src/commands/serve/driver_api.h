#pragma once

#include <atomic>

#include "commands/serve/mailbox.h"
#include "core/core.h"
#include "lib/http/server.h"

namespace shim::serve {

// Docker's volume driver API. It gives each call to the core, on the loop.
class DriverApi {
 public:
  DriverApi(async::Executor& executor, std::shared_ptr<Mailbox> mailbox, std::string state_dir);

  // On the acceptor's thread.
  void Adopt(int connection) { server_.Adopt(connection); }
  // Once the plugin has answered.
  void Open(core::Core& core);

 private:
  void Take(const std::string& target, const std::string& body,
            const http::Server::Respond& respond);
  async::Task<> Serve(core::DriverCall call, http::Server::Respond respond);

  async::Executor& executor_;
  const std::shared_ptr<Mailbox> mailbox_;
  const std::string state_dir_;
  async::Future<core::Core*> core_;
  std::atomic<bool> open_ = false;
  http::Server server_;  // Last, because its thread uses the rest.
};

}  // namespace shim::serve
