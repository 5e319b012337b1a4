#include "engines/nomad/api/session.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::nomad_api {
namespace {

constexpr size_t kMaxTokenBytes = 64 << 10;

bool IsDenial(const http::Response& response) {
  // A denial that a server passes on from the leader comes as an internal error.
  return response.status == 401 || response.status == 403 ||
         absl::EndsWith(response.body, "Permission denied") ||
         absl::EndsWith(response.body, "ACL token not found");
}

absl::Status ErrorOf(const Call& call, const http::Response& response) {
  const std::string cannot = "cannot " + call.what + ": ";
  if (IsDenial(response)) {
    return absl::PermissionDeniedError(cannot + "it takes a valid token with " + call.right);
  }
  if (response.status == 409) return absl::AbortedError(cannot + "another wrote it first");
  const std::string words = base::Printable(
      std::string(absl::StripAsciiWhitespace(response.body.substr(0, kMaxQuotedBytes))));
  return {response.status == 404 ? absl::StatusCode::kNotFound : absl::StatusCode::kUnavailable,
          absl::StrCat(cannot, "Nomad answers ", response.status, " ", words)};
}

}  // namespace

Session::Session(Access access) : access_(std::move(access)) {
  if (access_.endpoint.ok()) client_.emplace(*access_.endpoint);
}

absl::StatusOr<std::string> Session::Token() const {
  std::string token = access_.token;
  if (token.empty() && !access_.token_file.empty()) {
    const absl::StatusOr<std::string> read = os::ReadFile(access_.token_file, kMaxTokenBytes);
    if (!read.ok() && !(access_.token_file_optional && absl::IsNotFound(read.status()))) {
      return absl::PermissionDeniedError("no token: " + base::Why(read.status()));
    }
    token = read.value_or("");
  }
  absl::StripAsciiWhitespace(&token);
  if (!std::all_of(token.begin(), token.end(), absl::ascii_isgraph)) {
    return absl::PermissionDeniedError("the token is not one word");
  }
  return token;
}

absl::StatusOr<http::Request> Session::RequestFor(const Call& call) const {
  ASSIGN_OR_RETURN(const std::string token, Token());
  http::Request request = {.method = call.method,
                           .body = call.body,
                           .timeout = call.slow ? access_.list_timeout : access_.timeout};
  request.headers.insert(call.headers.begin(), call.headers.end());
  if (!token.empty()) request.headers["X-Nomad-Token"] = token;
  if (!access_.basic_auth.empty())
    request.headers["Authorization"] = "Basic " + absl::Base64Escape(access_.basic_auth);
  if (!call.body.empty()) request.headers["Content-Type"] = "application/json";
  std::map<std::string, std::string> query = call.query;
  if (!access_.region.empty()) query["region"] = access_.region;
  if (call.block.index != 0) {
    query["index"] = absl::StrCat(call.block.index);
    // To Nomad, no time at all means five minutes.
    query["wait"] =
        absl::StrCat(std::max<int64_t>(1, absl::ToInt64Milliseconds(call.block.limit)), "ms");
    request.timeout += call.block.limit * 17 / 16;  // Nomad adds up to a sixteenth.
  }
  request.target = call.path + http::Query(query);
  return request;
}

absl::StatusOr<std::unique_ptr<http::Stream>> Session::OpenWebSocket(const Call& call) const {
  if (!client_) return access_.endpoint.status();
  ASSIGN_OR_RETURN(const http::Request request, RequestFor(call));
  return client_->UpgradeToWebSocket(request);
}

absl::StatusOr<http::Response> Session::Exchange(const Call& call) const {
  if (!client_) return access_.endpoint.status();
  ASSIGN_OR_RETURN(const http::Request request, RequestFor(call));
  absl::StatusOr<http::Response> response = client_->Send(request);
  if (!response.ok()) return base::Within("cannot " + call.what, response.status());
  return response;
}

absl::StatusOr<http::Response> Session::Send(const Call& call) const {
  ASSIGN_OR_RETURN(http::Response response, Exchange(call));
  if (!response.ok()) return ErrorOf(call, response);
  return response;
}

absl::StatusOr<http::Json> Session::Get(const Call& call, const std::string& missing) const {
  ASSIGN_OR_RETURN(const http::Response response, Exchange(call));
  if (response.status == 404 && !missing.empty() && response.body == missing) return http::Json();
  if (!response.ok()) return ErrorOf(call, response);
  absl::StatusOr<http::Json> value = http::ParseJson(response.body);
  if (value.ok() && !value->is_object()) value = absl::DataLossError("the answer is no object");
  if (!value.ok()) return base::Within("cannot " + call.what, value.status());
  return value;
}

// It asks for no pages: up to Nomad 1.10.1 their tokens compare as text, and can go round for ever.
absl::StatusOr<uint64_t> Session::List(
    Call call, const std::function<absl::Status(const http::Json&)>& visit) const {
  call.slow = true;
  const std::string cannot = "cannot " + call.what;
  ASSIGN_OR_RETURN(const http::Response response, Send(call));
  uint64_t index = 0;
  if (!absl::SimpleAtoi(response.Header("x-nomad-index"), &index))
    return absl::DataLossError(cannot + ": the answer lacks Nomad's index");
  if (!response.Header("x-nomad-nexttoken").empty())
    return absl::DataLossError(cannot + ": the answer is only its first page");
  absl::Status status;
  const auto each = [&](const http::Json& item) { status.Update(visit(item)); };
  const absl::Status parsed = http::VisitList(response.body, "", each).status();
  RETURN_IF_ERROR(base::Within(cannot, parsed.ok() ? status : parsed));
  return index;
}

void Session::Cancel() const {
  if (client_) client_->Cancel();
}

}  // namespace shim::nomad_api
