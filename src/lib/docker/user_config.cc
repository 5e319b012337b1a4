#include "lib/docker/user_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"

namespace shim::docker {
namespace {

constexpr size_t kMaxFileBytes = 1 << 20;

absl::StatusOr<http::Json> ReadJson(const std::string& file) {
  if (!os::Exists(file)) return http::Json();
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(file, kMaxFileBytes));
  if (absl::StripAsciiWhitespace(text).empty()) return http::Json();
  absl::StatusOr<http::Json> json = http::ParseJson(text);
  if (!json.ok()) return base::Within(file, json.status());
  return json;
}

std::optional<http::Tls> TlsIn(const std::string& folder, bool verify) {
  if (verify && os::List(folder).empty()) return std::nullopt;
  http::Tls tls{.verify = verify};
  if (os::Exists(folder + "/ca.pem")) tls.ca_file = folder + "/ca.pem";
  if (os::Exists(folder + "/cert.pem") && os::Exists(folder + "/key.pem")) {
    tls.certificate_file = folder + "/cert.pem";
    tls.key_file = folder + "/key.pem";
  }
  return tls;
}

}  // namespace

std::string Variable(const Variables& environment, const std::string& name) {
  const auto found = environment.find(name);
  return found == environment.end() ? "" : std::string(absl::StripAsciiWhitespace(found->second));
}

std::string ConfigFolder(const Variables& environment) {
  if (std::string named = Variable(environment, "DOCKER_CONFIG"); !named.empty()) return named;
  const std::string home = Variable(environment, "HOME");
  return home.empty() ? "" : home + "/.docker";
}

absl::StatusOr<http::Json> ReadUserConfig(const Variables& environment) {
  const std::string folder = ConfigFolder(environment);
  return folder.empty() ? http::Json() : ReadJson(folder + "/config.json");
}

absl::StatusOr<std::optional<Context>> CurrentContext(const Variables& environment) {
  std::string name = Variable(environment, "DOCKER_CONTEXT");
  // The docker command also goes on without a file that it cannot read.
  if (name.empty())
    name = http::Text(ReadUserConfig(environment).value_or(http::Json()), {"currentContext"});
  if (name.empty() || name == "default") return std::nullopt;
  const std::string store = ConfigFolder(environment) + "/contexts";
  for (const std::string& id : os::List(store + "/meta")) {
    const http::Json meta =
        ReadJson(absl::StrCat(store, "/meta/", id, "/meta.json")).value_or(http::Json());
    const http::Json& docker = http::At(meta, {"Endpoints", "docker"});
    if (http::Text(meta, {"Name"}) != name || http::Text(docker, {"Host"}).empty()) continue;
    return Context{
        name, http::Text(docker, {"Host"}),
        TlsIn(absl::StrCat(store, "/tls/", id, "/docker"), !http::Flag(docker, {"SkipTLSVerify"}))};
  }
  return absl::InvalidArgumentError(
      absl::StrCat("Docker's context \"", name, "\" is not in ", store, ": see docker context ls"));
}

}  // namespace shim::docker
