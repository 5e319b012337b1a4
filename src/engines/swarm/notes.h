#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/snapshot.h"

// What Swarm forgets about a node when it is removed, and every manager's ledger therefore notes.
namespace shim::swarm {

void NoteNodes(core::Ledger& ledger, const ClusterSnapshot& snapshot);
void NoteNode(core::Ledger& ledger, const Node& node);
bool IsNotedNode(const core::Ledger& ledger, const std::string& node_id);
// Whether a note is about a node that neither the cluster nor any volume's record names.
bool IsStaleNodeNote(const ClusterSnapshot& snapshot, const std::string& key);

// As the node reports it, or last did. Empty if it never has.
std::string CsiIdOf(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                    const std::string& node_id);
// The nodes that have reported that CSI ID, listed or not.
std::vector<std::string> NodesKnownAs(const core::Ledger& ledger, const std::string& csi_node);
// Its host's name, or else its ID.
std::string NodeName(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                     const std::string& node_id);

// The shim has detached the volume from that node, although Swarm's record still names it.
void NoteDetached(core::Ledger& ledger, const Volume& volume, const std::string& node_id);
bool IsNotedDetached(const core::Ledger& ledger, const Volume& volume, const std::string& node_id);
bool IsStaleDetachedNote(const ClusterSnapshot& snapshot, const std::string& key);

}  // namespace shim::swarm
