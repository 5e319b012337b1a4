#pragma once

#include "swarm/round.h"
#include "swarm/verdict.h"

namespace shim::swarm {

// Brings the attachments in line with Swarm's records: notes those that another leader made, makes
// up those that Swarm skipped, and undoes those that it dropped or that a gone node holds.
void TendAttachments(Round& round);

// The node, other than the attach's, that a single-node volume has to leave first; or an empty one.
// `survey` may be null.
std::string OtherNodeHolding(const core::Steward& steward, const Survey* survey,
                             const core::Request& attach, bool count_hearsay);

// After the shim's own detach: the nodes that Swarm still names no longer count as attached.
void NoteSettled(core::Book& book, const Survey& survey, const Attachment& attachment);

}  // namespace shim::swarm
