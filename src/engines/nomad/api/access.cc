#include "engines/nomad/api/access.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>

#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::nomad_api {
namespace {

absl::StatusOr<http::Endpoint> EndpointFrom(Environment& environment) {
  if (environment["NOMAD_ADDR"].empty()) {
    const std::string& secrets = environment["NOMAD_SECRETS_DIR"];
    if (!secrets.empty() && os::Exists(secrets + "/api.sock")) {
      return http::Endpoint{.socket_path = secrets + "/api.sock"};
    }
    return absl::FailedPreconditionError("NOMAD_ADDR is not set, and the task has no API socket");
  }
  absl::StatusOr<http::Endpoint> endpoint = http::ParseEndpoint(environment["NOMAD_ADDR"]);
  if (!endpoint.ok()) {
    return absl::FailedPreconditionError("NOMAD_ADDR: " + base::Why(endpoint.status()));
  }
  if (endpoint->tls) {
    endpoint->tls = http::Tls{.ca_file = environment["NOMAD_CACERT"],
                              .ca_folder = environment["NOMAD_CAPATH"],
                              .certificate_file = environment["NOMAD_CLIENT_CERT"],
                              .key_file = environment["NOMAD_CLIENT_KEY"],
                              .server_name = environment["NOMAD_TLS_SERVER_NAME"]};
  }
  return endpoint;
}

}  // namespace

Access AccessFrom(Environment environment) {
  Access access = {.endpoint = EndpointFrom(environment),
                   .token_file = environment["NOMAD_TOKEN_FILE"],
                   .allocation = environment["NOMAD_ALLOC_ID"],
                   .space = environment["NOMAD_NAMESPACE"],
                   .task = environment["NOMAD_TASK_NAME"]};
  if (access.token_file.empty()) {
    access.token = environment["NOMAD_TOKEN"];
    access.token_file_optional = true;
    const std::string& secrets = environment["NOMAD_SECRETS_DIR"];
    if (!secrets.empty()) access.token_file = secrets + "/nomad_token";
  }
  // Every task has the API's socket, which is of no use without a token.
  const bool has_token =
      !access.token.empty() || !access.token_file_optional || os::Exists(access.token_file);
  access.set_up = !environment["NOMAD_ADDR"].empty() || (access.endpoint.ok() && has_token);
  return access;
}

Access OperatorAccess(Environment environment) {
  std::string& address = environment["NOMAD_ADDR"];
  std::string basic_auth = environment["NOMAD_HTTP_AUTH"];
  if (const auto url = http::ParseUrl(address); url.ok() && !url->credentials.empty()) {
    basic_auth = url->credentials;
    address = url->endpoint.ToString() + url->target;
  }
  if (address.empty() && !AccessFrom(environment).endpoint.ok()) address = "http://127.0.0.1:4646";
  Access access = AccessFrom(environment);
  access.region = environment["NOMAD_REGION"];
  access.basic_auth = basic_auth;
  if (!basic_auth.empty() && !absl::StrContains(basic_auth, ':')) access.basic_auth += ':';
  bool skip = false;
  if (absl::SimpleAtob(environment["NOMAD_SKIP_VERIFY"], &skip) && access.endpoint.ok()) {
    if (std::optional<http::Tls>& tls = access.endpoint->tls) tls->verify = !skip;
  }
  return access;
}

}  // namespace shim::nomad_api
