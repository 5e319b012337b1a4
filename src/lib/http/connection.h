#pragma once

#include <absl/time/time.h>

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/generic/stream_protocol.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ssl/stream.hpp>
#include <optional>
#include <stop_token>

#include "lib/http/tls.h"

// For this folder only, because Asio's headers are slow to compile.
namespace shim::http {

namespace asio = boost::asio;
using Error = boost::system::error_code;

// A connection, as a blocking stream for Beast. Every call fails once `timeout` has passed or
// `cancel` is set, so a server that never pauses times out too.
class Connection {
 public:
  Connection(absl::Duration timeout, const std::stop_token& cancel);
  ~Connection();

  // Starts the time anew. That does not revive a connection whose time has run out.
  void SetTimeout(absl::Duration timeout);
  absl::Status Open(const Endpoint& endpoint, TlsContext& context);
  absl::Status StatusOf(const std::string& what, Error error) const;
  // The server has neither closed it nor sent anything.
  bool IsQuiet();
  // It was made with the certificates and authorities that the files have now.
  bool IsCurrent(const Endpoint& endpoint, TlsContext& context);

  size_t read_some(const auto& buffers, Error& error) {
    return Read(*asio::buffer_sequence_begin(buffers), error);
  }
  size_t write_some(const auto& buffers, Error& error) {
    // Beast gives each line of a header its own buffer, and they should leave in one packet.
    return Write(asio::buffer(packet_, asio::buffer_copy(asio::buffer(packet_), buffers)), error);
  }
  // Beast requires the forms that throw, but does not call them.
  size_t read_some(const auto&);
  size_t write_some(const auto&);
  using executor_type = asio::io_context::executor_type;
  executor_type get_executor() const { return io_->get_executor(); }

 private:
  using Protocol = asio::generic::stream_protocol;

  template <typename Result = size_t>
  Result Await(Error& error, const auto& start);
  absl::Status Connect(const Endpoint& endpoint);
  absl::Status Run(std::vector<std::string> command);
  Error ConnectTo(const Protocol::endpoint& address);
  size_t Read(asio::mutable_buffer into, Error& error);
  size_t Write(asio::const_buffer bytes, Error& error);

  absl::Duration timeout_;
  std::chrono::steady_clock::time_point deadline_;
  pid_t command_ = 0;
  // Shared with the thread of a name lookup, which may outlive the request.
  const std::shared_ptr<asio::io_context> io_ = std::make_shared<asio::io_context>();
  // With this, only `cancel` stops `io_`.
  const asio::executor_work_guard<asio::io_context::executor_type> busy_{io_->get_executor()};
  const std::stop_callback<std::function<void()>> on_cancel_;
  Protocol::socket socket_{*io_};
  std::optional<asio::ssl::stream<Protocol::socket&>> tls_;
  std::array<char, 16 << 10> packet_{};
};

}  // namespace shim::http
