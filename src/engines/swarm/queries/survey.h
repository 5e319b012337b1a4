#pragma once

#include "engines/swarm/queries/queries.h"

namespace shim::swarm {

// Adds to a manager's report what the other nodes have answered, and why the rest have not.
void AddAnswers(const ClusterView& view, const Queries& queries, core::Report& report);

}  // namespace shim::swarm
