#include "lib/http/connection.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nss.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstring>
#include <mutex>
#include <thread>

#include "lib/base/status.h"
#include "lib/os/descriptor.h"

namespace shim::http {
namespace {

absl::Status SocketError(const std::string& what, int error = errno) {
  return {error == EACCES ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kUnavailable,
          os::Error(what, error).message()};
}

class Socket : public Connection {
 public:
  Socket(os::Descriptor fd, const Patience& patience) : fd_(std::move(fd)), patience_(patience) {}

  absl::StatusOr<size_t> Read(std::span<char> into) override {
    while (true) {
      RETURN_IF_ERROR(patience_.Await(fd_.get(), POLLIN));
      const ssize_t count = recv(fd_.get(), into.data(), into.size(), 0);
      if (count >= 0) return count;
      if (errno != EAGAIN && errno != EINTR) return SocketError("cannot read the reply");
    }
  }

  absl::Status Write(std::string_view bytes) override {
    while (!bytes.empty()) {
      RETURN_IF_ERROR(patience_.Await(fd_.get(), POLLOUT));
      const ssize_t count = send(fd_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count >= 0) {
        bytes.remove_prefix(count);
      } else if (errno != EAGAIN && errno != EINTR) {
        return SocketError("cannot send the request");
      }
    }
    return absl::OkStatus();
  }

 private:
  os::Descriptor fd_;
  Patience patience_;
};

absl::StatusOr<std::unique_ptr<Connection>> ConnectTo(const sockaddr* address, socklen_t size,
                                                      const Patience& patience) {
  os::Descriptor fd(socket(address->sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd.valid()) return SocketError("cannot make a socket");
  if (connect(fd.get(), address, size) != 0) {
    if (errno != EINPROGRESS) return SocketError("cannot connect");
    RETURN_IF_ERROR(patience.Await(fd.get(), POLLOUT));
    int error = 0;
    socklen_t length = sizeof error;
    getsockopt(fd.get(), SOL_SOCKET, SO_ERROR, &error, &length);
    if (error != 0) return SocketError("cannot connect", error);
  }
  const int on = 1;
  if (address->sa_family != AF_UNIX) setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return std::make_unique<Socket>(std::move(fd), patience);
}

// Shared with the thread that asks, which may outlive the request.
struct Lookup {
  ~Lookup() {
    if (addresses != nullptr) freeaddrinfo(addresses);
  }
  os::Descriptor done{eventfd(0, EFD_CLOEXEC)};
  addrinfo* addresses = nullptr;
  std::atomic<int> error = EAI_AGAIN;
};

absl::StatusOr<std::shared_ptr<Lookup>> Resolve(const Endpoint& endpoint,
                                                const Patience& patience) {
  // A static program cannot load the modules that an image's nsswitch.conf may name.
  static std::once_flag configured;
  std::call_once(configured, [] { __nss_configure_lookup("hosts", "files dns"); });

  auto lookup = std::make_shared<Lookup>();
  const auto ask = [lookup, host = endpoint.host, port = std::to_string(endpoint.port)](int flags) {
    const addrinfo hints{.ai_flags = flags | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    lookup->error = getaddrinfo(host.c_str(), port.c_str(), &hints, &lookup->addresses);
  };
  ask(AI_NUMERICHOST);
  if (lookup->error == 0) return lookup;
  // getaddrinfo has no time-out of its own.
  std::thread([lookup, ask] {
    ask(0);
    eventfd_write(lookup->done.get(), 1);
  }).detach();
  RETURN_IF_ERROR(patience.Await(lookup->done.get(), POLLIN));
  if (lookup->error == 0) return lookup;
  return absl::UnavailableError(std::string("cannot find the host: ") +
                                gai_strerror(lookup->error));
}

}  // namespace

Patience::Patience(absl::Duration timeout, int cancel_fd)
    : timeout_(timeout), cancel_fd_(cancel_fd) {}

absl::Status Patience::Await(int fd, short events) const {
  while (true) {
    const absl::Duration left =
        timeout_ - absl::FromChrono(std::chrono::steady_clock::now() - start_);
    if (left <= absl::ZeroDuration()) {
      return absl::DeadlineExceededError("no complete reply within " +
                                         absl::FormatDuration(timeout_));
    }
    std::array<pollfd, 2> fds = {{{cancel_fd_, POLLIN, 0}, {fd, events, 0}}};
    const auto wait = static_cast<int>(absl::ToInt64Milliseconds(std::min(left, absl::Hours(1))));
    if (poll(fds.data(), fds.size(), wait + 1) < 0 && errno != EINTR) return SocketError("poll");
    if (fds[0].revents != 0) return absl::CancelledError("the request was cancelled");
    if (fds[1].revents != 0) return absl::OkStatus();
  }
}

absl::StatusOr<std::unique_ptr<Connection>> Dial(const Endpoint& endpoint,
                                                 const Patience& patience) {
  if (!endpoint.socket_path.empty()) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (endpoint.socket_path.size() >= sizeof address.sun_path) {
      return SocketError("cannot connect", ENAMETOOLONG);
    }
    endpoint.socket_path.copy(address.sun_path, sizeof address.sun_path);
    return ConnectTo(reinterpret_cast<const sockaddr*>(&address), sizeof address, patience);
  }
  ASSIGN_OR_RETURN(const std::shared_ptr<Lookup> lookup, Resolve(endpoint, patience));
  for (const addrinfo* next = lookup->addresses;; next = next->ai_next) {
    auto connection = ConnectTo(next->ai_addr, next->ai_addrlen, patience);
    if (!absl::IsUnavailable(connection.status()) || next->ai_next == nullptr) return connection;
  }
}

}  // namespace shim::http
