#include "lib/http/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/write.hpp>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/http/idle_connections.h"
#include "lib/http/request_head.h"

namespace shim::http {
namespace {

// The limit for a header, a chunk's own header and a trailer too.
constexpr size_t kBufferBytes = 64 << 10;
// No server closes an idle connection so soon, so a request that cannot be repeated may use it.
constexpr std::chrono::milliseconds kSurelyOpen(500);

class ReplyReader {
 public:
  explicit ReplyReader(Connection& connection) : connection_(connection) {
    unparsed_.reserve(kBufferBytes);
  }

  absl::StatusOr<Response> Head(bool expect_body) {
    Response response;
    do {
      parser_.emplace();
      parser_->header_limit(kBufferBytes);
      parser_->body_limit(std::numeric_limits<uint64_t>::max());
      parser_->skip(!expect_body);
      while (!parser_->is_header_done()) RETURN_IF_ERROR(Advance());
      response.status = static_cast<int>(parser_->get().result_int());
    } while (response.status / 100 == 1);
    for (const auto& field : parser_->get()) {
      response.headers[absl::AsciiStrToLower(std::string(field.name_string()))] = field.value();
    }
    return response;
  }

  // Gives what has arrived at once, because a followed log may never fill a buffer.
  absl::StatusOr<std::string_view> NextPiece() {
    auto& room = parser_->get().body() = {.data = piece_.data(), .size = piece_.size()};
    while (room.size == piece_.size() && !parser_->is_done()) RETURN_IF_ERROR(Advance());
    return std::string_view(piece_.data(), piece_.size() - room.size);
  }

  bool HasHead() const { return parser_ && parser_->is_header_done(); }
  bool AllowsNextRequest() const {
    return parser_ && parser_->is_done() && parser_->keep_alive() && unparsed_.size() == 0;
  }

 private:
  absl::Status Advance() {
    Error error;
    web::read_some(connection_, unparsed_, *parser_, error);
    if (error == web::error::end_of_stream || error == web::error::partial_message) {
      return absl::UnavailableError("the connection closed before the reply was complete");
    }
    const bool invalid = error.category() == make_error_code(web::error::bad_status).category();
    return connection_.StatusOf(invalid ? "the reply is not valid HTTP" : "cannot read the reply",
                                error);
  }

  Connection& connection_;
  std::optional<web::response_parser<web::buffer_body>> parser_;
  boost::beast::flat_buffer unparsed_{kBufferBytes};
  std::string piece_ = std::string(kBufferBytes, '\0');
};

absl::StatusOr<Response> Exchange(Message message, const Request& request, Connection& connection,
                                  ReplyReader& reader, const std::string& server) {
  web::request_serializer<web::buffer_body> serializer(message);
  absl::Status sent;  // The connection's own error, apart from one of the upload's source.
  const auto write = [&](std::string_view piece, bool more) {
    if (!sent.ok() || (more && piece.empty())) return sent;
    message.body() = {piece.empty() ? nullptr : const_cast<char*>(piece.data()), piece.size(),
                      more};
    Error error;
    web::write(connection, serializer, error);
    if (error != web::error::need_buffer)
      sent = connection.StatusOf("cannot send the request", error);
    return sent;
  };
  if (request.upload) {
    absl::Status uploaded =
        request.upload([&](std::string_view piece) { return write(piece, true); });
    if (!uploaded.ok() && sent.ok()) return uploaded;
  }
  sent = write(request.upload ? std::string_view() : request.body, false);
  // A server that refuses a request early closes on it, and has said why.
  absl::StatusOr<Response> response = reader.Head(request.method != "HEAD");
  if (!response.ok()) return base::Within(server, response.status());
  if (!sent.ok() && response->ok()) return base::Within(server, sent);
  const Source next = [&]() -> absl::StatusOr<std::string_view> {
    absl::StatusOr<std::string_view> piece = reader.NextPiece();
    return piece.ok() ? piece : base::Within(server, piece.status());
  };
  if (request.download && response->ok()) {
    RETURN_IF_ERROR(request.download(next));
    return response;
  }
  while (true) {
    ASSIGN_OR_RETURN(const std::string_view piece, next());
    if (piece.empty()) return response;
    if (response->body.size() + piece.size() > request.max_reply_bytes) {
      return absl::ResourceExhaustedError(
          absl::StrCat(server, ": the reply has more than ", request.max_reply_bytes, " bytes"));
    }
    response->body += piece;
  }
}

}  // namespace

std::string Response::Header(const std::string& lower_case_name) const {
  const auto found = headers.find(lower_case_name);
  return found == headers.end() ? "" : found->second;
}

absl::StatusCode CodeOf(int http_status) {
  using Code = absl::StatusCode;
  static const std::map<int, Code> kCodes = {
      {401, Code::kUnauthenticated},   {403, Code::kPermissionDenied},
      {404, Code::kNotFound},          {409, Code::kAlreadyExists},
      {429, Code::kResourceExhausted}, {501, Code::kUnimplemented},
      {502, Code::kUnavailable},       {503, Code::kUnavailable},
      {504, Code::kDeadlineExceeded}};
  if (http_status / 100 == 2) return Code::kOk;
  if (const auto code = kCodes.find(http_status); code != kCodes.end()) return code->second;
  return http_status / 100 == 4 ? Code::kFailedPrecondition : Code::kUnknown;
}

Client::Client(Endpoint endpoint)
    : endpoint_(std::move(endpoint)),
      tls_(std::make_unique<TlsContext>()),
      idle_(endpoint_.tls || !endpoint_.command.empty() ? std::make_unique<IdleConnections>()
                                                        : nullptr) {}
Client::~Client() = default;

absl::StatusOr<Response> Client::Send(const Request& request) const try {
  ASSIGN_OR_RETURN(Message head, RequestHead(endpoint_, request));
  const std::string server = endpoint_.ToString();
  const bool repeatable = request.method == "GET";
  const bool keeps = idle_ && !request.upload;
  head.keep_alive(keeps);
  std::unique_ptr<Connection> connection =
      keeps ? idle_->Take(repeatable ? IdleConnections::kLife : kSurelyOpen) : nullptr;
  if (connection && !connection->IsCurrent(endpoint_, *tls_)) connection = nullptr;
  while (true) {
    const bool reused = connection != nullptr;
    if (reused) {
      connection->SetTimeout(request.timeout);
    } else {
      connection = std::make_unique<Connection>(request.timeout, cancel_.get_token());
      RETURN_IF_ERROR(base::Within(server, connection->Open(endpoint_, *tls_)));
    }
    ReplyReader reader(*connection);
    absl::StatusOr<Response> response = Exchange(head, request, *connection, reader, server);
    // After a refusal, the server may not have read all of the request.
    if (keeps && response.ok() && (response->ok() || request.body.empty()) &&
        reader.AllowsNextRequest())
      idle_->Put(std::move(connection));
    if (!reused || !repeatable || reader.HasHead() || !absl::IsUnavailable(response.status()))
      return response;
    connection = nullptr;
  }
} catch (const std::exception& error) {
  // Asio throws when it runs out of descriptors, and Beast at a header's field of 64 KiB.
  return absl::UnavailableError(endpoint_.ToString() + ": the request failed: " + error.what());
}

}  // namespace shim::http
