#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

namespace shim::rollout {

// The X-Registry-Auth header for a repository, from where `docker login` has put the credentials:
// Docker's config.json, or the helper that it names. Without any, it is that of an anonymous user.
absl::StatusOr<std::string> RegistryAuth(const std::string& repository,
                                         const std::map<std::string, std::string>& environment);

}  // namespace shim::rollout
