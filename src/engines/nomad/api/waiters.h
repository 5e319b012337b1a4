#pragma once

#include "engines/nomad/api.h"
#include "lib/http/json.h"

// What waits to start, from Nomad's allocations and evaluations.
namespace shim::nomad_api {

// Why its volumes could not be set up, or an empty text.
std::string SetupFailureOf(const http::Json& allocation);

// Adds a pending or failed allocation, unless its volumes were set up.
absl::Status AddUnstarted(std::vector<nomad::Unstarted>& listed, const http::Json& allocation);
// Adds each task group that a blocked evaluation could not place.
absl::Status AddBlocked(std::vector<nomad::Unstarted>& listed, const http::Json& evaluation);

}  // namespace shim::nomad_api
