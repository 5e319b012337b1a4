#pragma once

#include <string>

#include "http/json.h"

// Changes to the spec of a node. A label there notes what a later rollout needs to give the node
// back. If the operator has set another availability since, that one counts.
namespace shim::rollout {

// The availability that the node would have without any rollout.
std::string OperatorsAvailability(const http::Json& spec);

void SetAvailability(http::Json& spec, const std::string& availability);

// Notes whether that plugin may be disabled, because its swap has not been seen to end.
void SetSwapping(http::Json& spec, const std::string& plugin, bool swapping);

// Swarm would give tasks to a node whose plugin is disabled, so such a node stays paused.
void GiveBack(http::Json& spec);

}  // namespace shim::rollout
