#pragma once

#include "swarm/watcher.h"

namespace shim::swarm {

// Finds the volumes that wait for a node, which only that node or the operator can change.
void FindWaits(Round& round);

// Adds the watcher's view to what the ledger tells.
void Describe(const core::Book& book, const Watcher& watcher, core::Report& report);

}  // namespace shim::swarm
