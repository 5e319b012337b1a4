#pragma once

#include "core/rules/attach.h"
#include "engines/swarm/repairs/evidence.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Brings the ledger's attachments in line with Swarm's records. Every manager notes those that
// another leader made. The leader undoes those that Swarm has dropped, or that a gone node holds.
// Any other manager hands over those that only it knows of.
void ReconcileDetaches(ReconcilePass& pass);

// After the shim's own detach: the nodes that Swarm still names no longer count as attached.
void NoteSettled(core::Ledger& ledger, const ClusterView& view, const Candidate& candidate);

}  // namespace shim::swarm
