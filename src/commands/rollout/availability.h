#pragma once

#include <map>
#include <optional>
#include <string>

#include "lib/http/json.h"

// Changes to the spec of a node. A label there notes what a later rollout needs to give the node
// back. If the operator has set another availability since, that one counts.
namespace shim::rollout {

// The availability that the node would have without any rollout.
std::string OperatorsAvailability(const http::Json& spec);

void SetAvailability(http::Json& spec, const std::string& availability);

// How many tasks each service ran before the node was drained, by the service's ID.
using Moved = std::map<std::string, int>;

// With a value, it notes that the swap of that plugin has not been seen to end.
void SetSwapping(http::Json& spec, const std::string& plugin, const std::optional<Moved>& moved);
// Empty if there is no such swap.
Moved MovedFor(const http::Json& spec, const std::string& plugin);

// A node with such a swap stays paused, because its plugin may be disabled or may not work.
void GiveBack(http::Json& spec);

}  // namespace shim::rollout
