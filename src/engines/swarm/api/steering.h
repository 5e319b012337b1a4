#pragma once

#include <absl/status/statusor.h>

#include <set>

#include "http/json.h"

// The one change that the shim makes to a user's service. A label on the service says what was
// added, so that any leader can take it off again. `service` is as Docker gives it.
namespace shim::swarm_api {

inline constexpr char kSteeringLabel[] = "csi-shim.steering";

// The driver whose shim has constrained it, or an empty name.
std::string SteeredBy(const http::Json& service);

// Its spec, with a constraint against each of these nodes.
http::Json SteeredSpec(const http::Json& service, const std::string& driver,
                       const std::set<std::string>& avoided);

// Its spec as the user wrote it. Swarm keeps only one earlier spec, which after a move is the
// constrained one. If the user has rolled back to that, this is the spec that they meant.
http::Json UnsteeredSpec(const http::Json& service);

}  // namespace shim::swarm_api
