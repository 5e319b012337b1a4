#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <map>
#include <string>

namespace shim::rollout {

// The X-Registry-Auth header for a repository, from where the docker command takes it:
// DOCKER_AUTH_CONFIG, Docker's config.json, or the helper that it names. Without any credentials,
// it is that of an anonymous user.
absl::StatusOr<std::string> RegistryAuth(const std::string& repository,
                                         const std::map<std::string, std::string>& environment,
                                         const std::function<void(const std::string&)>& warn);

}  // namespace shim::rollout
