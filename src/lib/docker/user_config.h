#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/http/endpoint.h"
#include "lib/http/json.h"

// The files that the docker command keeps for its user.
namespace shim::docker {

using Variables = std::map<std::string, std::string>;

// Without white space around it. Empty if it is unset.
std::string Variable(const Variables& environment, const std::string& name);

// DOCKER_CONFIG, or ~/.docker. Empty if there is neither.
std::string ConfigFolder(const Variables& environment);

// Its config.json, or null if there is none. An error does not quote the file.
absl::StatusOr<http::Json> ReadUserConfig(const Variables& environment);

struct Context {
  std::string name;
  std::string host;
  std::optional<http::Tls> tls;
};

// The one that DOCKER_CONTEXT or else `docker context use` has chosen. None for "default".
absl::StatusOr<std::optional<Context>> CurrentContext(const Variables& environment);

}  // namespace shim::docker
