#pragma once

#include "core/rules/attach.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Swarm marks a volume "pending-publish" on a node until an attach succeeds, even after its task
// has gone. This gets an attach sent that Swarm does not send, and gives up one that no task needs:
// the volume is detached, and the mark then counts as dead, so that its record is replaced.
void ReconcilePendingAttaches(ReconcilePass& pass);

// How the last attach to that node failed; OK if it did not.
core::Code AttachError(const core::CallHistory& history, const Volume& volume, const Node& node);

// Whether that attach has been given up, so that it must not be sent again.
bool IsGivenUp(const core::Ledger& ledger, const ClusterView& view, const core::Request& attach);

}  // namespace shim::swarm
