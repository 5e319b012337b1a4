#pragma once

#include "engines/swarm/calls/deferrals.h"
#include "engines/swarm/disks/own_calls.h"
#include "engines/swarm/explain/waits.h"
#include "engines/swarm/queries/queries.h"

namespace shim::swarm {

// The parts that keep something of their own between passes.
struct RuleParts {
  const OwnCalls& calls;
  Deferrals& deferrals;
  WaitingTasks& waiting;
  Queries& queries;
};

// Runs every rule once, on one view. A new rule is a function of a ReconcilePass, and a line here.
void RunRules(ReconcilePass& pass, const RuleParts& parts);

}  // namespace shim::swarm
