#include "lib/http/request_head.h"

#include <absl/strings/ascii.h>

namespace shim::http {
namespace {

bool IsWord(const std::string& text) {
  return !text.empty() && std::all_of(text.begin(), text.end(), absl::ascii_isgraph);
}

}  // namespace

absl::StatusOr<Message> RequestHead(const Endpoint& endpoint, const Request& request) {
  const std::string target = endpoint.path_prefix + request.target;
  if (!IsWord(request.method) || !IsWord(target) || !target.starts_with('/')) {
    return absl::InternalError("the request's method or target is not escaped");
  }
  Message head;
  head.method_string(request.method);
  head.target(target);
  head.set(web::field::host, endpoint.Authority());
  head.set(web::field::user_agent, "csi-shim");
  for (const auto& [name, value] : request.headers) {
    if (!IsWord(name) || name.find(':') != std::string::npos ||
        std::any_of(value.begin(), value.end(), absl::ascii_iscntrl)) {
      return absl::FailedPreconditionError("the header " + name + " has a control character");
    }
    head.set(name, value);
  }
  if (request.upload) {
    head.chunked(true);
  } else if (!request.body.empty() || request.method != "GET") {
    head.content_length(request.body.size());
  }
  head.keep_alive(false);
  return head;
}

}  // namespace shim::http
