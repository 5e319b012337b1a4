#include "lib/rpc/socket.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <span>
#include <system_error>
#include <vector>

#include "lib/base/status.h"
#include "lib/os/socket.h"

namespace shim::rpc {
namespace {

absl::Status CannotListen(const std::string& path, const std::string& why) {
  return absl::FailedPreconditionError(absl::StrCat("cannot listen on ", path, ": ", why));
}

// HTTP/2 begins with "PRI".
bool BeginsWithPost(int connection) {
  std::array<char, 2> start{};
  return recv(connection, start.data(), start.size(), MSG_PEEK) == 2 && start[1] == 'O';
}

// With two protocols, a connection is handed on once it has said something.
void AcceptAll(int listener, const Acceptor::Accepted& accepted, const Acceptor::Accepted& posted) {
  std::vector<pollfd> watched = {{.fd = listener, .events = POLLIN}};
  while (true) {
    if (poll(watched.data(), watched.size(), -1) < 0) continue;
    std::erase_if(watched, [&](const pollfd& one) {
      if (one.fd == listener || one.revents == 0) return false;
      (BeginsWithPost(one.fd) ? posted : accepted)(one.fd);
      return true;
    });
    if (watched.front().revents == 0) continue;
    const int connection = accept4(listener, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (connection < 0 && errno == EINVAL) break;  // Shut down.
    if (connection < 0) {
      absl::SleepFor(absl::Milliseconds(10));  // Out of descriptors, for one.
    } else if (posted) {
      watched.push_back({.fd = connection, .events = POLLIN});
    } else {
      accepted(connection);
    }
  }
  for (const pollfd& silent : std::span(watched).subspan(1)) close(silent.fd);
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
                                                           Accepted accepted, Accepted posted) {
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
  acceptor->thread_ = std::thread(AcceptAll, fd, std::move(accepted), std::move(posted));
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
