#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Keeps a holder wherever a task needs a volume that Swarm's scheduler would not keep published:
// for global tasks, and for a task that was assigned while its node was letting the volume go.
void ReconcileHolders(ReconcilePass& pass);

// Whether a task on that node is to get a holder, and Swarm counts no user there yet.
bool IsHolderDue(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                 const std::string& node_id);
// Whether that node has only global tasks for the volume, and they are to get no holder.
bool IsKeptOut(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
               const std::string& node_id);

}  // namespace shim::swarm
