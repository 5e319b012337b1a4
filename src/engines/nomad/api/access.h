#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>

#include "lib/http/endpoint.h"

namespace shim::nomad_api {

using Environment = std::map<std::string, std::string>;

// How to reach Nomad, and as which task.
struct Access {
  absl::StatusOr<http::Endpoint> endpoint;
  std::string token;
  std::string token_file;  // Read for each request, if there is no `token`.
  bool token_file_optional = false;
  bool set_up = true;  // As in nomad::Api.

  std::string region;
  std::string basic_auth;  // "USER:PASSWORD", for a proxy in front of Nomad.

  std::string allocation;
  std::string space;
  std::string task;

  absl::Duration timeout = absl::Seconds(5);  // For a call about one thing.
  absl::Duration list_timeout = absl::Seconds(20);
};

// For a shim: from the variables of Nomad's own command line, else the task's API socket. There is
// no default address, and the server is always verified: a token goes only where it was meant to.
Access AccessFrom(Environment environment);

// For a command: exactly as the nomad command would connect.
Access OperatorAccess(Environment environment);

}  // namespace shim::nomad_api
