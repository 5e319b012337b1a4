#pragma once

#include "core/rules/attach.h"
#include "engines/swarm/repairs/evidence.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Brings the attachments in line with Swarm's records: notes those that another leader made, makes
// up those that Swarm skipped, and undoes those that it dropped or that a gone node holds.
void ReconcileAttachments(ReconcilePass& pass, const core::AttachRule& attaches);

// The node, other than the attach's, that a single-node volume has to leave first; or an empty one.
// `view` may be null.
std::string OtherNodeHolding(const core::Ledger& ledger, const ClusterView* view,
                             const core::Request& attach, bool count_hearsay);

// After the shim's own detach: the nodes that Swarm still names no longer count as attached.
void NoteSettled(core::Ledger& ledger, const ClusterView& view, const Attachment& attachment);

}  // namespace shim::swarm
