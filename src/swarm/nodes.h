#pragma once

#include "core/book.h"
#include "swarm/survey.h"

// What Swarm forgets about a node when it is removed, and every manager's ledger therefore notes.
namespace shim::swarm {

void NoteNodes(core::Book& book, const Survey& survey);
void NoteNode(core::Book& book, const Node& node);
bool IsNotedNode(const core::Book& book, const std::string& node_id);
// Whether a note is about a node that neither the cluster nor any volume's record names.
bool IsStaleNodeNote(const Survey& survey, const std::string& key);

// As the node reports it, or last did. Empty if it never has.
std::string CsiIdOf(const core::Book& book, const Survey& survey, const std::string& node_id);
// The nodes that have reported that CSI ID, listed or not.
std::vector<std::string> NodesKnownAs(const core::Book& book, const std::string& csi_node);
// Its host's name, or else its ID.
std::string NodeName(const core::Book& book, const Survey& survey, const std::string& node_id);

// The shim has detached the volume from that node, although Swarm's record still names it.
void NoteDetached(core::Book& book, const Volume& volume, const std::string& node_id);
bool IsNotedDetached(const core::Book& book, const Volume& volume, const std::string& node_id);
bool IsStaleDetachedNote(const Survey& survey, const std::string& key);

}  // namespace shim::swarm
