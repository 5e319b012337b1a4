#pragma once

#include <absl/status/statusor.h>
#include <openssl/types.h>

#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace shim::copy {

// A TLS connection between two tasks that share a key. Once it stands, every error is ABORTED.
class Channel {
 public:
  // Waits on a free port of `host` for the first peer that has the key.
  static absl::StatusOr<Channel> Accept(const std::string& host, const std::string& key,
                                        const std::function<void(const std::string&)>& on_port);
  // `address` is HOST:PORT.
  static absl::StatusOr<Channel> Connect(const std::string& address, const std::string& key);

  absl::Status Write(std::string_view bytes) const;
  absl::StatusOr<std::string_view> Read(size_t size);

 private:
  explicit Channel(std::shared_ptr<SSL> ssl) : ssl_(std::move(ssl)) {}

  std::shared_ptr<SSL> ssl_;
  std::string buffer_;
};

}  // namespace shim::copy
