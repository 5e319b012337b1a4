#pragma once

#include <absl/status/status.h>

#include <string>

#include "lib/async/future.h"

namespace shim::core {

struct FenceRequest {
  std::string node;  // Its host's name.
  std::string node_id;
  std::string csi_node_id;
  std::string driver;
};

// The operator's service at fence-url.
class FenceService {
 public:
  virtual ~FenceService() = default;
  // OK only on its word that the node can write no more. It resolves in bounded time, and an error
  // holds no secret.
  virtual async::Future<absl::Status> Fence(const FenceRequest& request) = 0;
};

}  // namespace shim::core
