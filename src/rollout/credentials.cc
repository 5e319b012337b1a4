#include "rollout/credentials.h"

#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_split.h>

#include "base/status.h"
#include "base/text.h"
#include "config/document.h"
#include "http/json.h"
#include "os/file.h"
#include "process/program.h"

namespace shim::rollout {
namespace {

using http::Json;
using Variables = std::map<std::string, std::string>;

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

absl::StatusOr<Json> ReadDockerConfig(Variables environment) {
  std::string folder = environment["DOCKER_CONFIG"];
  if (folder.empty()) folder = environment["HOME"] + "/.docker";
  const std::string file = folder + "/config.json";
  if (!os::Exists(file)) return Json();
  ASSIGN_OR_RETURN(const std::string text, config::ReadConfigFile(file));
  if (absl::StripAsciiWhitespace(text).empty()) return Json();
  absl::StatusOr<Json> json = http::ParseJson(text);
  if (!json.ok()) return base::Within(file, json.status());
  return json;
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

}  // namespace

absl::StatusOr<std::string> RegistryAuth(const std::string& repository,
                                         const Variables& environment) {
  ASSIGN_OR_RETURN(const Json config, ReadDockerConfig(environment));
  const std::string server = ServerOf(repository);
  std::string helper = http::Text(config, {"credHelpers", server});
  if (helper.empty()) helper = http::Text(config, {"credsStore"});
  ASSIGN_OR_RETURN(Json auth, helper.empty() ? FromFile(config, server)
                                             : AskHelper(helper, server, environment));
  auth["serveraddress"] = server;
  std::string header = absl::WebSafeBase64Escape(http::Dump(auth));
  header.append((4 - header.size() % 4) % 4, '=');  // Docker wants the padding.
  return header;
}

}  // namespace shim::rollout
