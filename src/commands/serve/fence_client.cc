#include "commands/serve/fence_client.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "lib/http/json.h"

namespace shim::serve {
namespace {

// A fence agent waits for a machine's power to go off.
constexpr absl::Duration kTimeout = absl::Minutes(2);
constexpr size_t kLongestReply = 1 << 20;
constexpr size_t kLongestReason = 300;

// The reply's first line, unless it is a web page or echoes a part of the URL that may be secret.
std::string Reason(const http::Url& url, const std::string& body) {
  const std::string line = body.substr(0, body.find_first_of("\r\n"));
  const bool unsafe = std::ranges::any_of(url.PossibleSecrets(), [&](const std::string& word) {
    // The first two characters may belong to an escape, which the server has decoded.
    return absl::StrContains(line, word.substr(word.size() > 5 ? 2 : 0));
  });
  if (unsafe || line.empty() || line.starts_with('<')) return "";
  return ": " + base::Printable(line.substr(0, kLongestReason));
}

}  // namespace

async::Future<absl::Status> FenceClient::Fence(const core::FenceRequest& request) {
  // Each has a thread, and a machine that is replaced never comes back under its ID.
  std::erase_if(queues_, [](const auto& one) { return one.second.last.ready(); });
  Queue& queue = queues_.try_emplace(request.node_id, loop_).first->second;
  queue.last = queue.worker.Do([this, request] { return Ask(request); });
  return queue.last;
}

absl::Status FenceClient::Ask(const core::FenceRequest& request) const {
  http::Request post = {.method = "POST",
                        .target = url_.target,
                        .headers = {{"Content-Type", "application/json"}},
                        .body = http::Dump({{"node", request.node},
                                            {"node_id", request.node_id},
                                            {"csi_node_id", request.csi_node_id},
                                            {"driver", request.driver}}),
                        .timeout = kTimeout,
                        .max_reply_bytes = kLongestReply};
  if (!url_.credentials.empty())
    post.headers["Authorization"] = "Basic " + absl::Base64Escape(url_.credentials);
  const absl::StatusOr<http::Response> reply = client_.Send(post);
  if (!reply.ok()) return reply.status();
  const std::string site = url_.endpoint.ToString();
  if (reply->status != 200)
    return absl::UnavailableError(
        absl::StrCat(site, " answers with status ", reply->status, Reason(url_, reply->body)));
  if (http::Flag(http::ParseJson(reply->body).value_or(http::Json()), {"fenced"}))
    return absl::OkStatus();
  return absl::UnavailableError(site + " does not answer {\"fenced\": true}");
}

}  // namespace shim::serve
