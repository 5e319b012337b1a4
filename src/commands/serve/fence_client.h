#pragma once

#include "core/ports/fence_service.h"
#include "lib/http/client.h"
#include "lib/loop/worker.h"

namespace shim::serve {

// Asks the service at fence-url.
class FenceClient : public core::FenceService {
 public:
  FenceClient(loop::Loop& loop, http::Url url)
      : loop_(loop), url_(std::move(url)), client_(url_.endpoint) {}
  ~FenceClient() override { client_.Cancel(); }

  async::Future<absl::Status> Fence(const core::FenceRequest& request) override;

 private:
  struct Queue {
    explicit Queue(loop::Loop& loop) : worker(loop) {}

    loop::Worker worker;
    async::Future<absl::Status> last;
  };

  absl::Status Ask(const core::FenceRequest& request) const;

  loop::Loop& loop_;
  const http::Url url_;
  const http::Client client_;
  // By node. A request that waited behind another's could hit a node that has come back.
  std::map<std::string, Queue> queues_;
};

}  // namespace shim::serve
