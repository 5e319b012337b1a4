#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <string_view>

#include "lib/http/endpoint.h"

namespace shim::http {

class IdleConnections;
class TlsContext;

using Sink = std::function<absl::Status(std::string_view)>;
// Gives the next piece, which is valid until the next call. An empty piece is the end.
using Source = std::function<absl::StatusOr<std::string_view>()>;

struct Request {
  std::string method = "GET";
  std::string target;  // Path and query, escaped already.
  std::map<std::string, std::string> headers;
  std::string body;
  // For the whole exchange: name lookup, connection, request, and the reply to its last byte.
  absl::Duration timeout = absl::Seconds(10);
  size_t max_reply_bytes = 64 << 20;

  // Writes the body, in place of `body`.
  std::function<absl::Status(const Sink&)> upload;
  // Reads a 2xx reply's body, of any size, in place of Response::body.
  std::function<absl::Status(const Source&)> download;
};

struct Response {
  int status = 0;
  std::map<std::string, std::string> headers;  // Names are in lower case.
  std::string body;

  bool ok() const { return status / 100 == 2; }
  std::string Header(const std::string& lower_case_name) const;
};

// A connection on which both sides go on talking. Each call has its own time, and after an error
// the stream is of no more use.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual absl::Status Write(std::string_view bytes, absl::Duration timeout) = 0;
  // Whatever comes next. Its end is an error too.
  virtual absl::StatusOr<std::string> Read(absl::Duration timeout) = 0;
};

// The nearest code for an HTTP status. Never INVALID_ARGUMENT, which stands for the user's mistake.
absl::StatusCode CodeOf(int http_status);

// A blocking HTTP/1.1 client, which any number of threads may use at once. It follows no redirect.
// It keeps the connections that are slow to make, which are those with TLS or through a command. A
// GET is sent again if the server has just closed one. Any other request is sent once.
class Client {
 public:
  explicit Client(Endpoint endpoint);
  ~Client();

  // Any complete reply is a Response. Otherwise: UNAVAILABLE, DEADLINE_EXCEEDED, CANCELLED,
  // RESOURCE_EXHAUSTED for a reply over the limit, or PERMISSION_DENIED for TLS or socket rights.
  absl::StatusOr<Response> Send(const Request& request) const;

  // These send a request without a body. A refusal is an error with the code of CodeOf and the
  // server's words. With a WebSocket, each read and each write is one message of text.
  absl::StatusOr<std::unique_ptr<Stream>> UpgradeToTcp(const Request& request) const;
  absl::StatusOr<std::unique_ptr<Stream>> UpgradeToWebSocket(const Request& request) const;

  // For shutdown, from any thread: ends the requests in flight, and all later ones.
  void Cancel() const { cancel_.request_stop(); }

  const Endpoint& endpoint() const { return endpoint_; }

 private:
  const Endpoint endpoint_;
  const std::unique_ptr<TlsContext> tls_;
  mutable std::stop_source cancel_;
  const std::unique_ptr<IdleConnections> idle_;  // Null if none are kept.
};

}  // namespace shim::http
