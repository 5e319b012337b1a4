#include <absl/strings/str_cat.h>

#include <boost/beast/core/buffers_to_string.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>
#include <boost/beast/websocket/stream.hpp>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/http/connection.h"
#include "lib/http/request_head.h"

namespace shim::http {

// Beast calls this when the server has closed a WebSocket. The destructor does the rest.
// NOLINTNEXTLINE(readability-identifier-naming,misc-use-internal-linkage)
void teardown(boost::beast::role_type /*role*/, Connection& /*connection*/, Error& /*error*/) {}

namespace {

using Reply = web::response<web::string_body>;

constexpr size_t kPieceBytes = 64 << 10;
constexpr size_t kMaxQuotedBytes = 400;

absl::Status Refusal(const Reply& reply) {
  const int status = static_cast<int>(reply.result_int());
  return {status / 100 == 2 ? absl::StatusCode::kUnavailable : CodeOf(status),
          absl::StrCat("the server answers ", status, " ",
                       base::Printable(reply.body().substr(0, kMaxQuotedBytes)))};
}

class TcpStream final : public Stream {
 public:
  TcpStream(absl::Duration timeout, const std::stop_token& cancel) : connection(timeout, cancel) {}

  absl::Status Shake(Message head) {
    head.set(web::field::connection, "Upgrade");
    head.set(web::field::upgrade, "tcp");
    head.body().more = false;
    Error error;
    web::write(connection, head, error);
    Reply reply;
    if (!error) web::read(connection, unread_, reply, error);
    RETURN_IF_ERROR(connection.StatusOf("cannot upgrade the connection", error));
    return reply.result() == web::status::switching_protocols ? absl::OkStatus() : Refusal(reply);
  }

  absl::Status Write(std::string_view bytes, absl::Duration timeout) override {
    connection.SetTimeout(timeout);
    Error error;
    asio::write(connection, asio::buffer(bytes), error);
    return connection.StatusOf("cannot write", error);
  }

  absl::StatusOr<std::string> Read(absl::Duration timeout) override {
    connection.SetTimeout(timeout);
    Error error;
    if (unread_.size() == 0)
      unread_.commit(connection.read_some(unread_.prepare(kPieceBytes), error));
    RETURN_IF_ERROR(connection.StatusOf("cannot read", error));
    std::string bytes = boost::beast::buffers_to_string(unread_.data());
    unread_.clear();
    return bytes;
  }

  Connection connection;

 private:
  boost::beast::flat_buffer unread_;
};

class WebSocket final : public Stream {
 public:
  WebSocket(absl::Duration timeout, const std::stop_token& cancel) : connection(timeout, cancel) {}

  absl::Status Shake(const Message& head) {
    socket_.set_option(boost::beast::websocket::stream_base::decorator(
        [&head](boost::beast::websocket::request_type& request) {
          for (const auto& field : head) {
            if (field.name() != web::field::connection)
              request.set(field.name_string(), field.value());
          }
        }));
    Reply reply;
    Error error;
    socket_.handshake(reply, head[web::field::host], head.target(), error);
    if (error == boost::beast::websocket::error::upgrade_declined) return Refusal(reply);
    return connection.StatusOf("cannot open a WebSocket", error);
  }

  absl::Status Write(std::string_view bytes, absl::Duration timeout) override {
    connection.SetTimeout(timeout);
    Error error;
    socket_.write(asio::buffer(bytes), error);
    return connection.StatusOf("cannot write", error);
  }

  absl::StatusOr<std::string> Read(absl::Duration timeout) override {
    connection.SetTimeout(timeout);
    boost::beast::flat_buffer message;
    Error error;
    socket_.read(message, error);
    if (const auto& reason = socket_.reason().reason; error && !reason.empty())
      return absl::UnavailableError(base::Printable({reason.data(), reason.size()}));
    RETURN_IF_ERROR(connection.StatusOf("cannot read", error));
    return boost::beast::buffers_to_string(message.data());
  }

  Connection connection;

 private:
  boost::beast::websocket::stream<Connection&, /*deflateSupported=*/false> socket_{connection};
};

template <typename Kind>
absl::StatusOr<std::unique_ptr<Stream>> Upgrade(const Endpoint& endpoint, TlsContext& tls,
                                                const Request& request,
                                                const std::stop_token& cancel) try {
  ASSIGN_OR_RETURN(const Message head, RequestHead(endpoint, request));
  auto stream = std::make_unique<Kind>(request.timeout, cancel);
  RETURN_IF_ERROR(base::Within(endpoint.ToString(), stream->connection.Open(endpoint, tls)));
  RETURN_IF_ERROR(base::Within(endpoint.ToString(), stream->Shake(head)));
  return stream;
} catch (const std::exception& error) {
  // As for any request.
  return absl::UnavailableError(endpoint.ToString() + ": the request failed: " + error.what());
}

}  // namespace

absl::StatusOr<std::unique_ptr<Stream>> Client::UpgradeToTcp(const Request& request) const {
  return Upgrade<TcpStream>(endpoint_, *tls_, request, cancel_.get_token());
}

absl::StatusOr<std::unique_ptr<Stream>> Client::UpgradeToWebSocket(const Request& request) const {
  return Upgrade<WebSocket>(endpoint_, *tls_, request, cancel_.get_token());
}

}  // namespace shim::http
