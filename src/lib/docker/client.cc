#include "lib/docker/client.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/docker/user_config.h"
#include "lib/os/file.h"

namespace shim::docker {
namespace {

// A followed log has no end, so it is read for this long.
constexpr absl::Duration kFollowTime = absl::Seconds(1);
constexpr size_t kMaxFollowedBytes = 4 << 20;

std::optional<http::Tls> TlsOf(const Variables& environment) {
  const bool verify = !Variable(environment, "DOCKER_TLS_VERIFY").empty();
  if (!verify && Variable(environment, "DOCKER_TLS").empty()) return std::nullopt;
  std::string folder = Variable(environment, "DOCKER_CERT_PATH");
  if (folder.empty()) folder = ConfigFolder(environment);
  http::Tls tls{.ca_file = folder + "/ca.pem", .verify = verify};
  if (os::Exists(folder + "/cert.pem")) {
    tls.certificate_file = folder + "/cert.pem";
    tls.key_file = folder + "/key.pem";
  }
  return tls;
}

std::string MessageOf(const http::Response& response) {
  const absl::StatusOr<http::Json> body = http::ParseJson(response.body);
  std::string message = body.ok() ? http::Text(*body, {"message"}) : response.body;
  absl::StripAsciiWhitespace(&message);
  if (message.empty()) return absl::StrCat("Docker answered with HTTP status ", response.status);
  return message.substr(0, 1000);
}

// The newest version that dockerd speaks. Empty if the reply does not say.
std::string VersionOf(const http::Response& response) {
  const std::string version = response.Header("api-version");
  return version.find_first_not_of("0123456789.") == std::string::npos ? version : "";
}

bool RefusesVersion(const http::Response& response) {
  return response.status == 400 && absl::StrContains(response.body, "client version");
}

absl::StatusOr<http::Json> JsonOf(const absl::StatusOr<http::Response>& response) {
  if (!response.ok()) return response.status();
  if (response->body.empty()) return http::Json();
  absl::StatusOr<http::Json> json = http::ParseJson(response->body);
  if (!json.ok()) return base::Within("Docker's reply", json.status());
  return json;
}

// "[USER@]HOST[:PORT][/SOCKET]". The far side needs the docker command, as it does for Docker's
// own.
absl::StatusOr<http::Endpoint> ThroughSsh(const std::string& address) {
  const size_t slash = std::min(address.find('/'), address.size());
  const std::string site = address.substr(0, slash);
  // Ssh would quote a password in its errors.
  const size_t at = site.rfind('@');
  if (site.empty() || (at != std::string::npos && site.find(':') < at))
    return absl::InvalidArgumentError("Docker's address: expected ssh://[USER@]HOST[:PORT]");
  const std::string socket = address.substr(slash);
  const std::string flag =
      socket.size() > 1 ? "--host " + base::Quoted("unix://" + socket) + " " : "";
  return http::Endpoint{
      .host = site,
      .command = {"ssh", "-T", "--", "ssh://" + site, "docker " + flag + "system dial-stdio"}};
}

absl::StatusOr<http::Endpoint> EndpointAt(const std::string& url, std::optional<http::Tls> tls) {
  if (url.starts_with("ssh://")) return ThroughSsh(url.substr(6));
  if (url.starts_with("unix:") || url.starts_with('/')) return http::ParseEndpoint(url);
  const std::string address = url.starts_with("tcp://") ? url.substr(6) : url;
  if (absl::StrContains(address, "://")) {
    return absl::InvalidArgumentError("cannot reach Docker by " + url.substr(0, url.find(':')) +
                                      "://: expected unix:///PATH, tcp://HOST:PORT or ssh://HOST");
  }
  absl::StatusOr<http::Endpoint> endpoint =
      http::ParseEndpoint((address.starts_with(':') ? "http://localhost" : "http://") + address);
  if (!endpoint.ok()) return base::Within("Docker's address", endpoint.status());
  endpoint->tls = std::move(tls);
  if (!address.substr(0, address.find('/')).ends_with(absl::StrCat(":", endpoint->port))) {
    endpoint->port = endpoint->tls ? 2376 : 2375;
  }
  return endpoint;
}

}  // namespace

absl::StatusOr<http::Endpoint> FindEndpoint(const std::string& host, const Variables& environment) {
  const std::string url = host.empty() ? Variable(environment, "DOCKER_HOST") : host;
  if (!url.empty()) return EndpointAt(url, TlsOf(environment));
  ASSIGN_OR_RETURN(const std::optional<Context> context, CurrentContext(environment));
  if (!context) return EndpointAt("/var/run/docker.sock", std::nullopt);
  absl::StatusOr<http::Endpoint> endpoint = EndpointAt(context->host, context->tls);
  if (endpoint.ok()) return endpoint;
  return absl::InvalidArgumentError(
      absl::StrCat("Docker's context \"", context->name, "\": ", base::Why(endpoint.status()),
                   "; for this host's engine, set DOCKER_CONTEXT=default"));
}

std::string Filters(const std::multimap<std::string, std::string>& filters) {
  http::Json json = http::Json::object();
  for (const auto& [name, value] : filters) json[name][value] = true;
  return http::Dump(json);
}

std::string Where(const std::multimap<std::string, std::string>& filters) {
  return http::Query({{"filters", Filters(filters)}});
}

absl::StatusOr<Client> Client::AtOwnVersion() const {
  ASSIGN_OR_RETURN(const http::Response ping, Send({.target = "/_ping", .timeout = kTimeout}));
  Client client = *this;
  client.fixed_version_ = VersionOf(ping);
  if (!client.fixed_version_.empty()) return client;
  return absl::FailedPreconditionError("Docker's reply to /_ping has no Api-Version header");
}

absl::StatusOr<http::Response> Client::Send(http::Request request) const {
  const std::string target = request.target;
  std::unique_lock lock(shared_->mutex);
  std::string version = fixed_version_.empty() ? shared_->version : fixed_version_;
  lock.unlock();
  for (int refusals = 0;; ++refusals) {
    request.target = absl::StrCat("/v", version, target);
    ASSIGN_OR_RETURN(http::Response response, shared_->http.Send(request));
    if (response.ok()) return response;
    const std::string wanted = VersionOf(response);
    if (!RefusesVersion(response) || wanted.empty() || !fixed_version_.empty() || refusals == 2) {
      return absl::Status(http::CodeOf(response.status), MessageOf(response));
    }
    // The daemon may have been upgraded since it named its version.
    version = version == kPreferredVersion ? wanted : kPreferredVersion;
    const std::lock_guard noting(shared_->mutex);
    shared_->version = version;
  }
}

absl::Status Client::Transfer(http::Request request) const {
  ASSIGN_OR_RETURN(const http::Response response, Send(std::move(request)));
  for (const absl::string_view line : absl::StrSplit(response.body, '\n', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(const http::Json event, http::ParseJson({line.data(), line.size()}));
    std::string error = http::Text(event, {"errorDetail", "message"});
    if (error.empty()) error = http::Text(event, {"error"});
    if (!error.empty()) return absl::UnknownError(error);
  }
  return absl::OkStatus();
}

absl::StatusOr<http::Json> Client::Get(const std::string& target, absl::Duration timeout) const {
  return JsonOf(Send({.target = target, .timeout = timeout}));
}

absl::StatusOr<http::Json> Client::Post(const std::string& target, const http::Json& body,
                                        absl::Duration timeout) const {
  return JsonOf(Send({.method = "POST",
                      .target = target,
                      .headers = {{"Content-Type", "application/json"}},
                      .body = body.is_null() ? "" : http::Dump(body),
                      .timeout = timeout}));
}

absl::Status Client::Delete(const std::string& target, absl::Duration timeout) const {
  return Send({.method = "DELETE", .target = target, .timeout = timeout}).status();
}

absl::Status Client::Remove(const std::string& target) const {
  const absl::Status status = Delete(target);
  return absl::IsNotFound(status) ? absl::OkStatus() : status;
}

absl::StatusOr<http::Json> Client::List(const std::string& target, const std::string& key,
                                        const std::function<void(const http::Json&)>& visit,
                                        absl::Duration timeout) const {
  ASSIGN_OR_RETURN(const http::Response response, Send({.target = target, .timeout = timeout}));
  absl::StatusOr<http::Json> rest = http::VisitList(response.body, key, visit);
  if (!rest.ok()) return base::Within("Docker's reply", rest.status());
  return rest;
}

absl::StatusOr<std::string> Client::ServiceLog(const std::string& service_id, int entries,
                                               absl::Duration timeout) const {
  const std::string target =
      absl::StrCat("/services/", http::Escape(service_id), "/logs?stdout=1&tail=", entries);
  ASSIGN_OR_RETURN(http::Response log, Send({.target = target, .timeout = timeout}));
  if (!absl::EndsWith(log.body, " is not available\n")) return std::move(log.body);

  // If a node's old connection ends after its new one has begun, as after a power cut, Swarm calls
  // the node unavailable until it connects again. A log that is followed still reaches it.
  std::string followed;
  const auto collect = [&followed](const http::Source& next) -> absl::Status {
    while (followed.size() < kMaxFollowedBytes) {
      ASSIGN_OR_RETURN(const std::string_view piece, next());
      if (piece.empty()) break;
      followed += piece;
    }
    return absl::OkStatus();
  };
  absl::Status ended =
      Send({.target = target + "&follow=1", .timeout = kFollowTime, .download = collect}).status();
  if (!ended.ok() && !absl::IsDeadlineExceeded(ended)) return ended;
  return followed;
}

}  // namespace shim::docker
