#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

// gRPC calls as plain bytes. No header outside this folder needs one of gRPC's.
namespace shim::rpc {

inline constexpr int kMaxMessageBytes = 64 << 20;
inline constexpr int kMaxMetadataBytes = 1 << 20;
inline constexpr int kMaxOpenCalls = 8192;  // On one socket.

// In order, and a key may repeat. An entry that gRPC forbids is left out when it is sent.
using Metadata = std::vector<std::pair<std::string, std::string>>;

struct Status {
  absl::StatusCode code = absl::StatusCode::kOk;
  std::string message;
  std::string details;  // An encoded google.rpc.Status, or empty.

  bool ok() const { return code == absl::StatusCode::kOk; }
};

struct Request {
  std::string method;  // Such as "/csi.v1.Identity/Probe".
  std::string body;
  Metadata metadata;
  absl::Duration timeout = absl::InfiniteDuration();  // On a server, what was left on arrival.
};

struct Response {
  Status status;
  std::optional<std::string> body;  // An empty message is not the same as none.
  Metadata headers;
  Metadata trailers;

  bool ok() const { return status.ok(); }
};

inline Response Success(std::string body) { return {.body = std::move(body)}; }

inline Response Failure(absl::StatusCode code, std::string message) {
  return {.status = {code, std::move(message)}};
}

inline Response Failure(const absl::Status& status) {
  return Failure(status.code(), std::string(status.message()));
}

inline absl::Status ToStatus(const Status& status) { return {status.code, status.message}; }

}  // namespace shim::rpc
