#pragma once

#include "engines/swarm/reconciler.h"

// Swarm never takes a removed node off a volume's record, so the volume stays "in use" for good.
// Only a new record clears that. Each step is chosen from what the cluster shows, so any leader can
// finish what another began: save, pause, remove, create, restore its availability, discard.
namespace shim::swarm {

void ReconcileRecords(ReconcilePass& pass);

// Whether this manager has seen a saved record with that name, or for that storage.
bool IsBeingReplaced(const core::Ledger& ledger, const std::string& name);
bool HasSavedRecord(const core::Ledger& ledger, const std::string& csi_id);

}  // namespace shim::swarm
