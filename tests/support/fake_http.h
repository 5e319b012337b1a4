#pragma once

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>
#include <functional>
#include <list>
#include <map>
#include <mutex>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

namespace shim::test {

struct HttpCall {
  std::string method;
  std::string path;                            // Unescaped, without the query.
  std::map<std::string, std::string> query;    // Unescaped.
  std::map<std::string, std::string> headers;  // Names are in lower case.
  std::string body;
};

struct HttpReply {
  int status = 200;
  std::string body;
  std::map<std::string, std::string> headers;
  std::string raw;      // Sent in place of all the above.
  bool hang = false;    // Sends nothing, until the client leaves.
  int drip_millis = 0;  // The pause after each byte.
};

// An HTTP server for tests, on a unix socket or, without a path, on a free port of 127.0.0.1. The
// handler runs on one thread for each connection, so it may block, and must lock what it shares.
class FakeHttpServer {
 public:
  using Handler = std::function<HttpReply(const HttpCall&)>;

  explicit FakeHttpServer(Handler handler, const std::string& socket_path = "")
      : handler_(std::move(handler)) {
    socket_path.empty() ? BindPort() : BindPath(socket_path);
    if (listen(listener_, 128) != 0) throw std::runtime_error("cannot listen");
    acceptor_ = std::thread([this] { Accept(); });
  }

  ~FakeHttpServer() {
    eventfd_write(stop_, 1);
    acceptor_.join();
    close(listener_);
    close(stop_);
  }

  const std::string& url() const { return url_; }

  std::vector<HttpCall> calls() const {
    const std::lock_guard lock(mutex_);
    return calls_;
  }

 private:
  void BindPath(const std::string& path) {
    sockaddr_un address{.sun_family = AF_UNIX};
    path.copy(address.sun_path, sizeof address.sun_path - 1);
    unlink(path.c_str());
    Bind(reinterpret_cast<sockaddr*>(&address), sizeof address);
    url_ = "unix://" + path;
  }

  void BindPort() {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    Bind(reinterpret_cast<sockaddr*>(&address), sizeof address);
    url_ = absl::StrCat("http://127.0.0.1:", ntohs(address.sin_port));
  }

  void Bind(sockaddr* address, socklen_t size) {
    listener_ = socket(address->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (bind(listener_, address, size) != 0) throw std::runtime_error("cannot bind");
    getsockname(listener_, address, &size);
  }

  // False once the server is stopping.
  bool Await(int fd, short events, int millis = -1) const {
    std::array<pollfd, 2> fds = {{{stop_, POLLIN, 0}, {fd, events, 0}}};
    TEMP_FAILURE_RETRY(poll(fds.data(), fds.size(), millis));
    return fds[0].revents == 0;
  }

  void Accept() {
    std::list<std::thread> connections;
    while (Await(listener_, POLLIN)) {
      const int fd = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      connections.emplace_back([this, fd] {
        Serve(fd);
        close(fd);
      });
    }
    for (std::thread& connection : connections) connection.join();
  }

  bool Fill(int fd, std::string& input) const {
    std::array<char, 65536> buffer;
    const ssize_t count = Await(fd, POLLIN) ? read(fd, buffer.data(), buffer.size()) : 0;
    if (count > 0) input.append(buffer.data(), count);
    return count > 0;
  }

  bool Take(int fd, std::string& input, size_t count, std::string& into) const {
    while (input.size() < count) {
      if (!Fill(fd, input)) return false;
    }
    into.append(input, 0, count);
    input.erase(0, count);
    return true;
  }

  // Empty at the end of the input too.
  std::string Line(int fd, std::string& input) const {
    while (input.find("\r\n") == std::string::npos) {
      if (!Fill(fd, input)) return "";
    }
    std::string line = input.substr(0, input.find("\r\n"));
    input.erase(0, line.size() + 2);
    return line;
  }

  static std::string Unescape(std::string text) {
    for (size_t at = text.find('%'); at != std::string::npos; at = text.find('%', at + 1)) {
      text.replace(at, 3, 1, static_cast<char>(std::stoi(text.substr(at + 1, 2), nullptr, 16)));
    }
    return text;
  }

  bool Read(int fd, HttpCall& call) const {
    using Pair = std::pair<std::string, std::string>;
    std::string input;
    const Pair start = absl::StrSplit(Line(fd, input), ' ');
    const Pair target = absl::StrSplit(start.second, '?');
    call.method = start.first;
    call.path = Unescape(target.first);
    for (const absl::string_view text : absl::StrSplit(target.second, '&', absl::SkipEmpty())) {
      const Pair parameter = absl::StrSplit(text, '=');
      call.query[Unescape(parameter.first)] = Unescape(parameter.second);
    }
    for (std::string line; !(line = Line(fd, input)).empty();) {
      const Pair header = absl::StrSplit(line, absl::MaxSplits(": ", 1));
      call.headers[absl::AsciiStrToLower(header.first)] = header.second;
    }
    if (call.headers.contains("content-length")) {
      return Take(fd, input, std::stoul(call.headers["content-length"]), call.body);
    }
    while (call.headers.contains("transfer-encoding")) {
      const std::string size = Line(fd, input);
      if (size.empty() || !Take(fd, input, std::stoul(size, nullptr, 16), call.body)) return false;
      Line(fd, input);
      if (size == "0") break;
    }
    return !call.method.empty();
  }

  static std::string Render(const HttpReply& reply) {
    if (!reply.raw.empty()) return reply.raw;
    std::string text = absl::StrCat("HTTP/1.1 ", reply.status, " Fake\r\n");
    for (const auto& [name, value] : reply.headers) {
      absl::StrAppend(&text, name, ": ", value, "\r\n");
    }
    return absl::StrCat(text, "Content-Length: ", reply.body.size(), "\r\n\r\n", reply.body);
  }

  void Serve(int fd) {
    HttpCall call;
    if (!Read(fd, call)) return;
    {
      const std::lock_guard lock(mutex_);
      calls_.push_back(call);
    }
    const HttpReply reply = handler_(call);
    if (reply.hang) {
      Await(fd, POLLIN);
      return;
    }
    const std::string text = Render(reply);
    for (size_t at = 0; at < text.size() && Await(fd, POLLOUT);) {
      const ssize_t count =
          send(fd, &text[at], reply.drip_millis > 0 ? 1 : text.size() - at, MSG_NOSIGNAL);
      if (count < 0 || !Await(-1, 0, reply.drip_millis)) return;
      at += count;
    }
  }

  Handler handler_;
  int listener_ = -1;
  int stop_ = eventfd(0, EFD_CLOEXEC);
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<HttpCall> calls_;
  std::thread acceptor_;
};

}  // namespace shim::test
