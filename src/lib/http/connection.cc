#include "lib/http/connection.h"

#include <absl/strings/str_cat.h>
#include <nss.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/local/stream_protocol.hpp>
#include <csignal>
#include <thread>

#include "lib/base/status.h"
#include "lib/os/descriptor.h"

namespace shim::http {
namespace {

using asio::ip::tcp;
using Addresses = tcp::resolver::results_type;

constexpr absl::Duration kLongestTimeout = absl::Hours(24 * 365);  // The clock must not overflow.

// Not async_resolve: getaddrinfo cannot be interrupted, and an io_context waits for that call's
// thread when it is destroyed.
void Resolve(const std::shared_ptr<asio::io_context>& io, const Endpoint& endpoint, auto done) {
  // A static program cannot load the modules that an image's nsswitch.conf may name.
  static std::once_flag configured;
  std::call_once(configured, [] { __nss_configure_lookup("hosts", "files dns"); });
  const auto ask = [io, done, host = endpoint.host, port = std::to_string(endpoint.port)] {
    Error error;
    const Addresses found =
        tcp::resolver(*io).resolve(host, port, tcp::resolver::numeric_service, error);
    asio::post(*io, [done, error, found] { done(error, found); });
  };
  Error is_name;
  asio::ip::make_address(endpoint.host, is_name);
  is_name ? std::thread(ask).detach() : ask();
}

}  // namespace

Connection::Connection(absl::Duration timeout, const std::stop_token& cancel)
    : on_cancel_(cancel, [this] { io_->stop(); }) {
  SetTimeout(timeout);
}

Connection::~Connection() {
  if (command_ == 0) return;
  kill(command_, SIGTERM);
  waitpid(command_, nullptr, 0);
}

void Connection::SetTimeout(absl::Duration timeout) {
  timeout_ = std::clamp(timeout, absl::ZeroDuration(), kLongestTimeout);
  deadline_ = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(timeout_);
}

// Starts an operation, and waits for it. If the wait is given up, `io_` never runs a handler again.
template <typename Result>
Result Connection::Await(Error& error, const auto& start) {
  std::optional<Result> result;
  if (!io_->stopped() && std::chrono::steady_clock::now() < deadline_) {
    start([&](Error outcome, Result value = {}) {
      error = outcome;
      result = std::move(value);
    });
  }
  while (!result && io_->run_one_until(deadline_) > 0) continue;
  if (!result) error = asio::error::operation_aborted;
  return result.value_or(Result());
}

absl::Status Connection::Run(std::vector<std::string> command) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return os::Error("cannot connect");
  const os::Descriptor theirs(ends[1]);
  socket_ = Protocol::socket(*io_, Protocol(AF_UNIX, 0), ends[0]);
  std::vector<char*> words(command.size() + 1);
  std::ranges::transform(command, words.begin(), [](std::string& word) { return word.data(); });
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int fd : {STDIN_FILENO, STDOUT_FILENO})
    posix_spawn_file_actions_adddup2(&actions, theirs.get(), fd);
  const int error = posix_spawnp(&command_, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return absl::OkStatus();
  command_ = 0;
  return absl::UnavailableError(os::Error("cannot run " + command.front(), error).message());
}

absl::Status Connection::Connect(const Endpoint& endpoint) {
  if (!endpoint.command.empty()) return Run(endpoint.command);
  if (!endpoint.socket_path.empty()) {
    return StatusOf("cannot connect",
                    ConnectTo(asio::local::stream_protocol::endpoint(endpoint.socket_path)));
  }
  Error error;
  const auto addresses = Await<Addresses>(error, [&](auto done) { Resolve(io_, endpoint, done); });
  if (error) return StatusOf("cannot find the host", error);
  for (const auto& address : addresses) {
    error = ConnectTo(address.endpoint());
    if (!error) return StatusOf("cannot connect", socket_.set_option(tcp::no_delay(true), error));
  }
  return StatusOf("cannot connect", error);
}

Error Connection::ConnectTo(const Protocol::endpoint& address) {
  // A socket that Asio opens would be inherited by the programs that this one starts.
  const int fd = socket(address.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (fd < 0) return {errno, boost::system::system_category()};
  socket_ = Protocol::socket(*io_, address.protocol(), fd);
  Error error;
  Await(error, [&](auto done) { socket_.async_connect(address, done); });
  // Asio reports success if a Unix socket's backlog is full.
  if (!error) socket_.remote_endpoint(error);
  return error == asio::error::not_connected ? asio::error::try_again : error;
}

absl::Status Connection::Open(const Endpoint& endpoint, TlsContext& context) {
  RETURN_IF_ERROR(Connect(endpoint));
  if (!endpoint.tls) return absl::OkStatus();
  const Tls& tls = *endpoint.tls;
  const std::string& name = tls.server_name.empty() ? endpoint.host : tls.server_name;
  ASSIGN_OR_RETURN(TlsSession session, context.NewSession(tls, name));
  tls_.emplace(socket_, session.release());
  Error error;
  Await(error, [&](auto done) { tls_->async_handshake(asio::ssl::stream_base::client, done); });
  absl::Status status = StatusOf("the TLS handshake failed", error);
  const long verdict = SSL_get_verify_result(tls_->native_handle());
  if (verdict == X509_V_OK || !absl::IsPermissionDenied(status)) return status;
  return absl::PermissionDeniedError(absl::StrCat("the certificate is not trusted for ", name, ": ",
                                                  X509_verify_cert_error_string(verdict)));
}

bool Connection::IsQuiet() {
  pollfd input = {.fd = socket_.native_handle(), .events = POLLIN};
  return poll(&input, 1, 0) == 0;
}

bool Connection::IsCurrent(const Endpoint& endpoint, TlsContext& context) {
  return !tls_ || context.IsCurrent(*endpoint.tls, tls_->native_handle());
}

size_t Connection::Read(asio::mutable_buffer into, Error& error) {
  const size_t count = Await(error, [&](auto done) {
    tls_ ? tls_->async_read_some(into, done) : socket_.async_read_some(into, done);
  });
  // Many servers close without ending TLS. The parser knows whether the reply is complete.
  if (error == asio::ssl::error::stream_truncated) error = asio::error::eof;
  return count;
}

size_t Connection::Write(asio::const_buffer bytes, Error& error) {
  return Await(error, [&](auto done) {
    tls_ ? tls_->async_write_some(bytes, done) : socket_.async_write_some(bytes, done);
  });
}

absl::Status Connection::StatusOf(const std::string& what, Error error) const {
  if (!error) return absl::OkStatus();
  if (error == asio::error::operation_aborted) {
    if (io_->stopped()) return absl::CancelledError("the request was cancelled");
    return absl::DeadlineExceededError("no complete reply within " +
                                       absl::FormatDuration(timeout_));
  }
  const bool denied =
      error == asio::error::access_denied || error.category() == asio::error::get_ssl_category();
  return {denied ? absl::StatusCode::kPermissionDenied : absl::StatusCode::kUnavailable,
          what + ": " + error.message()};
}

}  // namespace shim::http
