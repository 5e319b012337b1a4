#include "lib/http/endpoint.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/os/socket.h"

namespace shim::http {
namespace {

bool IsOfHost(char c) { return absl::ascii_isalnum(c) || absl::StrContains("-._~:%", c); }

// "host", "host:80" or "[::1]:80".
bool ReadAuthority(const std::string& authority, Endpoint& endpoint) {
  const bool bracketed = authority.starts_with('[');
  const size_t end = std::min(authority.find(bracketed ? ']' : ':'), authority.size());
  if (bracketed && end == authority.size()) return false;
  endpoint.host = bracketed ? authority.substr(1, end - 1) : authority.substr(0, end);
  const std::string port = authority.substr(bracketed ? end + 1 : end);
  if (!port.empty() && (port[0] != ':' || !absl::SimpleAtoi(port.substr(1), &endpoint.port))) {
    return false;
  }
  return !endpoint.host.empty() && endpoint.port > 0 && endpoint.port < 65536 &&
         std::ranges::all_of(endpoint.host, IsOfHost);
}

std::string Unescaped(const std::string& text) {
  std::string plain;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string digits = text.substr(i + 1, 2);
    const bool escaped =
        text[i] == '%' && digits.size() == 2 && std::ranges::all_of(digits, absl::ascii_isxdigit);
    plain += escaped ? absl::HexStringToBytes(digits) : text.substr(i, 1);
    if (escaped) i += 2;
  }
  return plain;
}

}  // namespace

std::string Endpoint::Authority() const {
  if (!socket_path.empty() || !command.empty()) return "localhost";
  return absl::StrCat(absl::StrContains(host, ":") ? "[" + host + "]" : host, ":", port);
}

std::string Endpoint::ToString() const {
  if (!socket_path.empty()) return "unix://" + socket_path;
  if (!command.empty()) return command.front() + "://" + host;
  return (tls ? "https://" : "http://") + Authority() + path_prefix;
}

absl::StatusOr<Endpoint> ParseEndpoint(const std::string& url) {
  Endpoint endpoint;
  if (url.starts_with("unix:") || url.starts_with('/')) {
    ASSIGN_OR_RETURN(endpoint.socket_path, os::SocketPath(url));
    return endpoint;
  }
  if (absl::StrContains(url, "@")) {
    return absl::InvalidArgumentError("an address with a user or a password is not supported");
  }
  const bool secure = absl::StartsWithIgnoreCase(url, "https://");
  if (secure || absl::StartsWithIgnoreCase(url, "http://")) {
    const std::string rest = url.substr(url.find("//") + 2);
    const size_t slash = std::min(rest.find('/'), rest.size());
    endpoint.path_prefix = rest.substr(slash);
    while (endpoint.path_prefix.ends_with('/')) endpoint.path_prefix.pop_back();
    endpoint.port = secure ? 443 : 80;
    if (secure) endpoint.tls.emplace();
    if (ReadAuthority(rest.substr(0, slash), endpoint)) return endpoint;
  }
  return absl::InvalidArgumentError(
      "\"" + url +
      "\" is no address: expected unix:///PATH, http://HOST:PORT or https://HOST:PORT");
}

std::vector<std::string> Url::PossibleSecrets() const {
  constexpr size_t kShortestToken = 12;
  const auto words = [](const std::string& text) -> std::vector<std::string> {
    return absl::StrSplit(text, absl::ByAnyChar("/?&=:+%"), absl::SkipEmpty());
  };
  const size_t query = std::min(target.find('?'), target.size());
  std::vector<std::string> found =
      words(target.substr(query) + ":" + credentials + ":" + absl::Base64Escape(credentials));
  for (const std::string& word : words(target.substr(0, query))) {
    if (word.size() >= kShortestToken) found.push_back(word);
  }
  return found;
}

absl::StatusOr<Url> ParseUrl(const std::string& url) {
  const size_t start = std::min(url.find("://"), url.size()) + 3;
  const size_t end = std::min(url.find_first_of("/?#", start), url.size());
  const size_t at = url.rfind('@', end - 1);
  const bool has_user = at != std::string::npos && at >= start;
  std::string site = url.substr(0, end);
  if (has_user) site.erase(start, at + 1 - start);
  const absl::StatusOr<Endpoint> endpoint = ParseEndpoint(site);
  if (!endpoint.ok() || !endpoint->socket_path.empty() ||
      !std::ranges::all_of(url, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(
        "expected a URL such as https://HOST/PATH?token=TOKEN, with odd characters escaped");
  }
  const std::string target = url.substr(end, url.find('#', end) - end);
  return Url{*endpoint, target.starts_with('/') ? target : "/" + target,
             has_user ? Unescaped(url.substr(start, at - start)) : ""};
}

std::string Query(const std::map<std::string, std::string>& parameters) {
  std::string query;
  for (const auto& [name, value] : parameters) {
    absl::StrAppend(&query, query.empty() ? "?" : "&", Escape(name), "=", Escape(value));
  }
  return query;
}

}  // namespace shim::http
