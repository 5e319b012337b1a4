#include "lib/http/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <boost/beast/http/basic_parser.hpp>
#include <limits>
#include <optional>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/http/connection.h"
#include "lib/http/tls.h"
#include "lib/os/descriptor.h"

namespace shim::http {
namespace {

namespace beast = boost::beast;

constexpr size_t kPieceBytes = 64 << 10;
constexpr size_t kMaxHeaderBytes = 64 << 10;

// Gathers what Beast's parser finds.
class ReplyParser : public beast::http::basic_parser<false> {
 public:
  ReplyParser() {
    header_limit(kMaxHeaderBytes);
    body_limit(std::numeric_limits<uint64_t>::max());
  }

  Response head;
  std::string piece;

 private:
  using View = beast::string_view;
  using Error = beast::error_code;

  void on_request_impl(beast::http::verb, View, View, int, Error&) override {}
  void on_response_impl(int status, View, int, Error&) override { head.status = status; }
  void on_field_impl(beast::http::field, View name, View value, Error&) override {
    head.headers[absl::AsciiStrToLower(std::string(name))] = std::string(value);
  }
  void on_header_impl(Error&) override {}
  void on_body_init_impl(const boost::optional<uint64_t>&, Error&) override {}
  size_t on_body_impl(View bytes, Error&) override {
    piece.append(bytes.data(), bytes.size());
    return bytes.size();
  }
  void on_chunk_header_impl(uint64_t, View, Error&) override {}
  size_t on_chunk_body_impl(uint64_t, View bytes, Error& error) override {
    return on_body_impl(bytes, error);
  }
  void on_finish_impl(Error&) override {}
};

class ReplyReader {
 public:
  explicit ReplyReader(Connection& connection) : connection_(connection) {}

  absl::StatusOr<Response> Head(bool expect_body) {
    do {
      parser_ = std::make_unique<ReplyParser>();
      parser_->skip(!expect_body);
      while (!parser_->is_header_done()) RETURN_IF_ERROR(Advance());
    } while (parser_->head.status / 100 == 1);
    return parser_->head;
  }

  absl::StatusOr<std::string_view> NextPiece() {
    parser_->piece.clear();
    while (parser_->piece.empty() && !parser_->is_done()) RETURN_IF_ERROR(Advance());
    return std::string_view(parser_->piece);
  }

 private:
  absl::Status Advance() {
    beast::error_code error = beast::http::error::need_more;
    if (!unparsed_.empty()) {
      error = {};
      unparsed_.erase(0, parser_->put(boost::asio::buffer(unparsed_), error));
    }
    if (!error) return absl::OkStatus();
    if (error != beast::http::error::need_more) {
      return absl::UnavailableError("the reply is not valid HTTP: " + error.message());
    }
    // Beast bounds the header, but not a chunk's own header or the trailer.
    if (unparsed_.size() > kMaxHeaderBytes) {
      return absl::UnavailableError("the reply is not valid HTTP: a line is too long");
    }
    ASSIGN_OR_RETURN(const size_t count, connection_.Read(buffer_));
    unparsed_.append(buffer_.data(), count);
    if (count > 0) return absl::OkStatus();
    if (parser_->is_header_done()) parser_->put_eof(error);
    if (parser_->is_done()) return absl::OkStatus();
    return absl::UnavailableError("the connection closed before the reply was complete");
  }

  Connection& connection_;
  std::unique_ptr<ReplyParser> parser_;
  std::string buffer_ = std::string(kPieceBytes, '\0');
  std::string unparsed_;
};

bool IsWord(const std::string& text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), absl::ascii_isgraph);
}

// Errors do not quote values, which may be tokens.
absl::StatusOr<std::string> RequestHead(const Endpoint& endpoint, const Request& request) {
  const std::string target = endpoint.path_prefix + request.target;
  if (!IsWord(request.method) || !IsWord(target) || !target.starts_with('/')) {
    return absl::InternalError("the request's method or target is not escaped");
  }
  std::string head =
      absl::StrCat(request.method, " ", target, " HTTP/1.1\r\nHost: ", endpoint.Authority(),
                   "\r\nUser-Agent: csi-shim\r\n");
  for (const auto& [name, value] : request.headers) {
    if (!IsWord(name) || name.find(':') != std::string::npos ||
        std::any_of(value.begin(), value.end(), absl::ascii_iscntrl)) {
      return absl::FailedPreconditionError("the header " + name + " has a control character");
    }
    absl::StrAppend(&head, name, ": ", value, "\r\n");
  }
  if (request.upload) {
    head += "Transfer-Encoding: chunked\r\n";
  } else if (!request.body.empty() || request.method != "GET") {
    absl::StrAppend(&head, "Content-Length: ", request.body.size(), "\r\n");
  }
  return head + "Connection: close\r\n\r\n";
}

// `sent` keeps the connection's own error apart from one of the upload's source.
absl::Status Upload(const Request& request, Connection& connection, absl::Status& sent) {
  RETURN_IF_ERROR(request.upload([&](std::string_view piece) {
    if (piece.empty() || !sent.ok()) return sent;
    sent = connection.Write(absl::StrCat(absl::Hex(piece.size()), "\r\n").append(piece) + "\r\n");
    return sent;
  }));
  if (sent.ok()) sent = connection.Write("0\r\n\r\n");
  return sent;
}

absl::StatusOr<Response> Exchange(const std::string& head, const Request& request,
                                  Connection& connection, const std::string& server) {
  absl::Status sent = connection.Write(request.upload ? head : head + request.body);
  if (sent.ok() && request.upload) {
    absl::Status uploaded = Upload(request, connection, sent);
    if (!uploaded.ok() && sent.ok()) return uploaded;
  }
  // A server that refuses a request early closes on it, and has said why.
  ReplyReader reader(connection);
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

struct Client::Shared {
  Endpoint endpoint;
  os::Descriptor cancelled{eventfd(0, EFD_CLOEXEC)};
  TlsDialer tls;
};

Client::Client(Endpoint endpoint) : shared_(new Shared{std::move(endpoint)}) {}
Client::~Client() = default;

const Endpoint& Client::endpoint() const { return shared_->endpoint; }

void Client::Cancel() const { eventfd_write(shared_->cancelled.get(), 1); }

absl::StatusOr<Response> Client::Send(const Request& request) const {
  const Endpoint& to = shared_->endpoint;
  ASSIGN_OR_RETURN(const std::string head, RequestHead(to, request));
  auto connection = Dial(to, Patience(request.timeout, shared_->cancelled.get()));
  if (connection.ok() && to.tls) {
    connection = shared_->tls.Handshake(*std::move(connection), *to.tls, to.host);
  }
  if (!connection.ok()) return base::Within(to.ToString(), connection.status());
  return Exchange(head, request, **connection, to.ToString());
}

}  // namespace shim::http
