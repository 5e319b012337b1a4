#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Swarm starts a task without any call if its node has the volume already, so no grant can keep it
// out. If it breaks the sharing rule, the leader has that node kill its container.
void ReconcileEvictions(ReconcilePass& pass);

// The node's side.
async::Task<> Evict(const core::Tracer& tracer, Api& api, std::set<std::string> task_ids);

}  // namespace shim::swarm
