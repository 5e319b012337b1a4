#pragma once

#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Finds the volumes that wait for a node, which only that node or the operator can change.
void FindDelays(ReconcilePass& pass);

// The nodes, volumes and users in a view, and what a pass has found.
void AddView(const core::Ledger& ledger, const ClusterView& view, core::Report& report);
void AddFindings(const Findings& findings, core::Report& report);

// Adds the watcher's view to what the ledger tells.
void Describe(const core::Ledger& ledger, const Watcher& watcher, core::Report& report);

}  // namespace shim::swarm
