#pragma once

#include <openssl/ssl.h>

#include <memory>
#include <mutex>

#include "lib/http/endpoint.h"

namespace shim::http {

using TlsSession = std::unique_ptr<SSL, decltype(&SSL_free)>;

// Keeps the certificates loaded from one connection to the next, until their files change.
class TlsContext {
 public:
  absl::StatusOr<TlsSession> NewSession(const Tls& tls, const std::string& server_name);
  // Whether none of the files has changed since that session was made.
  bool IsCurrent(const Tls& tls, const SSL* session);

 private:
  absl::Status Load(const Tls& tls);

  std::mutex mutex_;
  std::string loaded_from_;
  std::shared_ptr<SSL_CTX> context_;
};

}  // namespace shim::http
