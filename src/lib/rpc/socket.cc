#include "lib/rpc/socket.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <system_error>

#include "lib/base/status.h"
#include "lib/os/socket.h"

namespace shim::rpc {
namespace {

absl::Status CannotListen(const std::string& path, const std::string& why) {
  return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", path, ": ", why));
}

}  // namespace

absl::Status CheckSocketPath(const std::string& path) {
  if (path.size() <= kMaxSocketPath) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("the socket path ", path,
                                                 " is too long: ", path.size(),
                                                 " bytes, and at most ", kMaxSocketPath, " fit"));
}

absl::Status CheckSocketFree(const std::string& path) {
  RETURN_IF_ERROR(CheckSocketPath(path));
  struct stat file {};
  if (stat(path.c_str(), &file) != 0) return absl::OkStatus();
  if (!S_ISSOCK(file.st_mode)) return CannotListen(path, "it exists and is not a socket");
  const std::optional<pid_t> listener = ListenerOf(path);
  if (!listener) return absl::OkStatus();
  return CannotListen(path, *listener == 0
                                ? "it is already in use by another process"
                                : absl::StrCat("it is already in use by process ", *listener));
}

std::optional<pid_t> ListenerOf(const std::string& path) {
  const absl::StatusOr<os::Descriptor> connection = os::Connect(path);
  if (absl::IsDeadlineExceeded(connection.status())) return 0;  // Live, with a full backlog.
  if (!connection.ok()) return std::nullopt;
  ucred peer{};
  socklen_t size = sizeof peer;
  getsockopt(connection->get(), SOL_SOCKET, SO_PEERCRED, &peer, &size);
  return peer.pid;
}

absl::StatusOr<std::unique_ptr<Acceptor>> Acceptor::Listen(const std::string& path, bool owner_only,
                                                           std::function<void(int)> accepted) {
  RETURN_IF_ERROR(CheckSocketFree(path));
  unlink(path.c_str());
  std::unique_ptr<Acceptor> acceptor(new Acceptor);
  const int fd = acceptor->fd_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, kMaxSocketPath);
  struct stat file {};
  // Linux gives the file the descriptor's mode, so it is never more open than asked.
  if (fd < 0 || (owner_only && fchmod(fd, 0600) != 0) ||
      bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
      listen(fd, SOMAXCONN) != 0 || stat(path.c_str(), &file) != 0) {
    return CannotListen(path, std::generic_category().message(errno));
  }
  acceptor->path_ = path;
  acceptor->inode_ = file.st_ino;
  acceptor->thread_ = std::thread([fd, accepted = std::move(accepted)] {
    while (true) {
      const int connection = accept4(fd, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (connection >= 0) {
        accepted(connection);
      } else if (errno == EINVAL) {
        return;  // Shut down.
      } else {
        absl::SleepFor(absl::Milliseconds(10));  // Out of descriptors, for one.
      }
    }
  });
  return acceptor;
}

Acceptor::~Acceptor() {
  struct stat file {};
  if (stat(path_.c_str(), &file) == 0 && file.st_ino == inode_) unlink(path_.c_str());
  shutdown(fd_, SHUT_RDWR);
  if (thread_.joinable()) thread_.join();
  close(fd_);
}

}  // namespace shim::rpc
