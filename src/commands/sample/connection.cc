#include "commands/sample/connection.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include <cstring>

#include "lib/base/status.h"

namespace shim::sample {
namespace {

constexpr size_t kLargestRead = 64 << 20;
constexpr int kOn = 1;

absl::StatusOr<sockaddr_in> ParseAddress(const std::string& text) {
  const size_t colon = text.find(':');
  sockaddr_in address = {.sin_family = AF_INET};
  int port = 0;
  if (colon == std::string::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 1 ||
      port > 65535 || inet_pton(AF_INET, text.substr(0, colon).c_str(), &address.sin_addr) != 1) {
    return absl::InvalidArgumentError("the address \"" + text + "\" must be written IPV4:PORT");
  }
  address.sin_port = htons(port);
  return address;
}

absl::Status Lost(const std::string& what) {
  return absl::UnavailableError(os::Error(what).message());
}

std::string Field(std::string_view text) {
  const uint32_t size = htonl(text.size());
  return std::string(reinterpret_cast<const char*>(&size), sizeof size).append(text);
}

}  // namespace

Connection::Connection(os::Descriptor socket) : socket_(std::move(socket)) {
  setsockopt(fd(), IPPROTO_TCP, TCP_NODELAY, &kOn, sizeof kOn);
}

absl::StatusOr<Connection> Connection::Dial(const std::string& address) {
  ASSIGN_OR_RETURN(const sockaddr_in peer, ParseAddress(address));
  os::Descriptor own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (connect(own.get(), reinterpret_cast<const sockaddr*>(&peer), sizeof peer) != 0)
    return Lost("cannot reach the disk server at " + address);
  return Connection(std::move(own));
}

absl::StatusOr<os::Descriptor> Connection::Listen(const std::string& address) {
  ASSIGN_OR_RETURN(const sockaddr_in place, ParseAddress(address));
  os::Descriptor own(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  setsockopt(own.get(), SOL_SOCKET, SO_REUSEADDR, &kOn, sizeof kOn);
  if (bind(own.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 ||
      listen(own.get(), SOMAXCONN) != 0) {
    return os::Error("cannot listen at " + address);
  }
  return own;
}

absl::StatusOr<std::string> Connection::Ask(const std::string& method,
                                            const std::string& body) const {
  RETURN_IF_ERROR(Write(Field(method) + Field(body)));
  ASSIGN_OR_RETURN(const std::string code, Read(1));
  ASSIGN_OR_RETURN(std::string text, ReadField());
  RETURN_IF_ERROR(absl::Status(static_cast<absl::StatusCode>(code[0]), text));
  return text;
}

absl::Status Connection::Answer(const absl::StatusOr<std::string>& answer) const {
  return Write(static_cast<char>(answer.status().code()) +
               Field(answer.ok() ? *answer : std::string(answer.status().message())));
}

absl::StatusOr<std::string> Connection::ReadField() const {
  uint32_t size = 0;
  ASSIGN_OR_RETURN(const std::string head, Read(sizeof size));
  std::memcpy(&size, head.data(), sizeof size);
  return Read(ntohl(size));
}

absl::StatusOr<std::string> Connection::Read(size_t size) const {
  if (size > kLargestRead) return absl::OutOfRangeError(absl::StrCat(size, " bytes are too many"));
  std::string bytes(size, '\0');
  for (size_t done = 0; done < size;) {
    const ssize_t count = recv(fd(), &bytes[done], size - done, 0);
    if (count == 0) return absl::UnavailableError("the disk server's connection has ended");
    if (count < 0 && errno != EINTR) return Lost("cannot read from the disk server's connection");
    if (count > 0) done += count;
  }
  return bytes;
}

absl::Status Connection::Write(std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = send(fd(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (count < 0 && errno != EINTR) return Lost("cannot write to the disk server's connection");
    if (count > 0) bytes.remove_prefix(count);
  }
  return absl::OkStatus();
}

void Connection::Shutdown() const { shutdown(fd(), SHUT_RDWR); }

}  // namespace shim::sample
