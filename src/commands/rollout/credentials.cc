#include "commands/rollout/credentials.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/docker/user_config.h"
#include "lib/process/program.h"

namespace shim::rollout {
namespace {

using docker::Variables;
using http::Json;

// Docker files the credentials of its default registry under this key.
constexpr char kDefaultServer[] = "https://index.docker.io/v1/";

std::string HostOf(const std::string& server) {
  const size_t scheme = server.find("://");
  const std::string rest = scheme == std::string::npos ? server : server.substr(scheme + 3);
  return rest.substr(0, rest.find('/'));
}

std::string ServerOf(const std::string& repository) {
  const std::string first = HostOf(repository);
  const bool is_host = first != repository && first != "docker.io" &&
                       (first.find_first_of(".:") != std::string::npos || first == "localhost");
  return is_host ? first : kDefaultServer;
}

absl::StatusOr<Json> AskHelper(const std::string& helper, const std::string& server,
                               const Variables& environment) {
  const std::string program = "docker-credential-" + helper;
  const absl::StatusOr<process::Output> output =
      process::Run({{program, "get"}, environment}, server);
  if (!output.ok()) return absl::NotFoundError("cannot run " + program + ", which Docker uses");
  if (absl::StartsWith(output->text, "credentials not found")) return Json::object();
  const Json answer = http::ParseJson(output->text).value_or(Json());
  if (!output->succeeded || !answer.is_object())
    return absl::UnknownError(program + " gave no credentials: run docker login " + server);
  const std::string user = http::Text(answer, {"Username"});
  const std::string secret = http::Text(answer, {"Secret"});
  if (user == "<token>") return Json{{"identitytoken", secret}};
  return Json{{"username", user}, {"password", secret}};
}

Json FromFile(const Json& config, const std::string& server) {
  for (const auto& [key, entry] : http::Members(config, {"auths"})) {
    std::string pair;
    if (HostOf(key) != HostOf(server) || !absl::Base64Unescape(http::Text(entry, {"auth"}), &pair))
      continue;
    const std::pair<std::string, std::string> login = absl::StrSplit(pair, absl::MaxSplits(':', 1));
    return {{"username", login.first},
            {"password", login.second},
            {"identitytoken", http::Text(entry, {"identitytoken"})}};
  }
  return Json::object();
}

// The docker command passes over the whole variable if it has anything but logins.
absl::StatusOr<Json> LoginsIn(const std::string& text) {
  if (text.empty()) return Json();
  ASSIGN_OR_RETURN(Json config, http::ParseJson(text));
  const auto is_login = [](const auto& entry) {
    std::string pair;
    return entry.second.size() == 1 &&
           absl::Base64Unescape(http::Text(entry.second, {"auth"}), &pair) &&
           absl::StrContains(pair, ':');
  };
  if (config.is_object() && config.size() == config.count("auths") &&
      std::ranges::all_of(http::Members(config, {"auths"}), is_login))
    return config;
  return absl::InvalidArgumentError(R"(expected only {"auths": {"REGISTRY": {"auth": "BASE64"}}})");
}

absl::StatusOr<Json> LoginFor(const std::string& server, const Variables& environment,
                              const std::function<void(const std::string&)>& warn) {
  const absl::StatusOr<Json> given = LoginsIn(docker::Variable(environment, "DOCKER_AUTH_CONFIG"));
  if (!given.ok()) {
    warn("DOCKER_AUTH_CONFIG is ignored: " + base::Why(given.status()));
  } else if (const Json& entry = http::At(*given, {"auths", server}); !entry.is_null()) {
    return FromFile({{"auths", {{server, entry}}}}, server);
  }
  ASSIGN_OR_RETURN(const Json config, docker::ReadUserConfig(environment));
  std::string helper = http::Text(config, {"credHelpers", server});
  if (helper.empty()) helper = http::Text(config, {"credsStore"});
  return helper.empty() ? FromFile(config, server) : AskHelper(helper, server, environment);
}

}  // namespace

absl::StatusOr<std::string> RegistryAuth(const std::string& repository,
                                         const Variables& environment,
                                         const std::function<void(const std::string&)>& warn) {
  const std::string server = ServerOf(repository);
  ASSIGN_OR_RETURN(Json auth, LoginFor(server, environment, warn));
  auth["serveraddress"] = server;
  std::string header = absl::WebSafeBase64Escape(http::Dump(auth));
  header.append((4 - header.size() % 4) % 4, '=');  // Docker wants the padding.
  return header;
}

}  // namespace shim::rollout
