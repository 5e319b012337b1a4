#include "lib/os/socket.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <filesystem>

#include "lib/base/status.h"
#include "lib/os/file.h"
#include "lib/os/system.h"

namespace shim::os {
namespace {

constexpr size_t kLongestSocketPath = sizeof(sockaddr_un::sun_path) - 1;

}  // namespace

absl::StatusOr<std::string> SocketPath(const std::string& text) {
  const auto wrong = [&text](const std::string& why) {
    return absl::InvalidArgumentError("the socket \"" + text + "\" " + why);
  };
  const bool has_scheme = absl::StartsWithIgnoreCase(text, "unix:");
  std::string path = has_scheme ? text.substr(5) : text;
  if (!has_scheme && absl::StrContains(text, "://")) return wrong("is no Unix socket");
  if (path.find('\0') != std::string::npos) return wrong("holds a zero byte");
  if (CleanPath("/" + path) == "/" || path.ends_with('/')) return wrong("names no file");
  if (!path.starts_with('/')) {
    std::error_code error;
    path = std::filesystem::current_path(error) / path;
    if (error) return wrong("is relative, and the current folder is gone");
  }
  path = CleanPath(path);
  if (path.size() > kLongestSocketPath) {
    return wrong(absl::StrCat("has a path of ", path.size(), " bytes, and the limit is ",
                              kLongestSocketPath));
  }
  return path;
}

void NotifyReady() {
  const std::string path = Environment()["NOTIFY_SOCKET"];
  if (path.empty() || path.size() > kLongestSocketPath) return;
  sockaddr_un address = {.sun_family = AF_UNIX};
  path.copy(address.sun_path, path.size());
  if (path.starts_with('@')) address.sun_path[0] = '\0';
  const Descriptor socket(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  constexpr std::string_view kReady = "READY=1";
  sendto(socket.get(), kReady.data(), kReady.size(), 0, reinterpret_cast<sockaddr*>(&address),
         offsetof(sockaddr_un, sun_path) + path.size());
}

absl::StatusOr<ShortPath> Shorten(const std::string& path) {
  if (path.size() <= kLongestSocketPath) return ShortPath{.path = path};
  ASSIGN_OR_RETURN(Descriptor folder, Open(Parent(path), O_PATH | O_DIRECTORY));
  std::string name =
      absl::StrCat("/proc/self/fd/", folder.get(), "/", path.substr(path.rfind('/') + 1));
  if (name.size() > kLongestSocketPath) return Error("cannot use " + path, ENAMETOOLONG);
  return ShortPath{.path = std::move(name), .folder = std::move(folder)};
}

absl::StatusOr<Descriptor> Connect(const std::string& path) {
  ASSIGN_OR_RETURN(const ShortPath name, Shorten(path));
  sockaddr_un address = {.sun_family = AF_UNIX};
  name.path.copy(address.sun_path, kLongestSocketPath);
  // Not blocking at first, because a listener with a full backlog would hold us for ever.
  Descriptor peer(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (!peer.valid() ||
      connect(peer.get(), reinterpret_cast<sockaddr*>(&address), sizeof(address)) != 0) {
    if (errno == EAGAIN) return absl::DeadlineExceededError(path + " accepts no connections");
    return Error("cannot connect to " + path);
  }
  fcntl(peer.get(), F_SETFL, 0);
  return peer;
}

}  // namespace shim::os
