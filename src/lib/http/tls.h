#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "lib/http/connection.h"

struct ssl_ctx_st;

namespace shim::http {

// Keeps the certificates loaded from one connection to the next, until their files change.
class TlsDialer {
 public:
  absl::StatusOr<std::unique_ptr<Connection>> Handshake(std::unique_ptr<Connection> plain,
                                                        const Tls& tls, const std::string& host);

 private:
  absl::StatusOr<std::shared_ptr<ssl_ctx_st>> Context(const Tls& tls);

  std::mutex mutex_;
  std::string loaded_from_;
  std::shared_ptr<ssl_ctx_st> context_;
};

}  // namespace shim::http
