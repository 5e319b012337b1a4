#pragma once

#include <absl/status/statusor.h>
#include <sys/types.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <thread>

namespace shim::rpc {

inline constexpr size_t kMaxSocketPath = 107;

absl::Status CheckSocketPath(const std::string& path);

// Fails if the path is too long, is live, or is some other kind of file.
absl::Status CheckSocketFree(const std::string& path);

// The process that listens on `path`: 0 if it is in a pid namespace that cannot be seen from here,
// and nothing if there is none.
std::optional<pid_t> ListenerOf(const std::string& path);

// A listening socket. gRPC's own would take the path from a live server, and has no say in its
// mode.
class Acceptor {
 public:
  // It owns the descriptor, and runs on the acceptor's thread.
  using Accepted = std::function<void(int)>;

  // `posted`, if it is set, gets the connections that begin with a POST of HTTP/1.
  static absl::StatusOr<std::unique_ptr<Acceptor>> Listen(const std::string& path, bool owner_only,
                                                          Accepted accepted,
                                                          Accepted posted = nullptr);
  ~Acceptor();

 private:
  Acceptor() = default;

  int fd_ = -1;
  std::string path_;
  ino_t inode_ = 0;
  std::thread thread_;
};

}  // namespace shim::rpc
