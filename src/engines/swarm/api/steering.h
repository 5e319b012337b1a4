#pragma once

#include <absl/status/statusor.h>

#include <set>

#include "engines/swarm/api/objects.h"

// The one change that the shim makes to a user's service. A label on the service says what was
// added, so that any leader can take it off again. `service` is as Docker gives it.
namespace shim::swarm_api {

inline constexpr char kSteeringLabel[] = "csi-shim.steering";

// The driver whose shim has constrained it, or an empty name.
std::string SteeredBy(const http::Json& service);

// Swarm keeps only one earlier spec, which after a move is the constrained one. The user's own is
// kept in a config that the label names. It may hold passwords, and many tools show a service's
// labels.
std::set<std::string> PreviousSpecsOf(const http::Json& service);
Read<swarm::PreviousSpec> ReadPreviousSpec(const http::Json& config, const std::string& driver);
http::Json SpecIn(const http::Json& config);
// The spec in the config of that name, or null if there is none.
using LoadSpec = std::function<absl::StatusOr<http::Json>(const std::string&)>;

struct Steering {
  http::Json spec;    // With a constraint against each of the nodes.
  http::Json config;  // To be created first, unless it is null or exists.
};
absl::StatusOr<Steering> Steered(const http::Json& service, const std::string& driver,
                                 const std::set<std::string>& avoided, const LoadSpec& load);

// Its spec as the user wrote it. If the user has rolled back to the constrained one, this is the
// spec that they meant.
absl::StatusOr<http::Json> UnsteeredSpec(const http::Json& service, const LoadSpec& load);

}  // namespace shim::swarm_api
