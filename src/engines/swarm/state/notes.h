#pragma once

#include "core/ledger/notes.h"
#include "engines/swarm/state/pass.h"

// All that Swarm's rules keep in the ledger besides its steps.
namespace shim::swarm {

// What Swarm forgets about a node when it is removed.
struct NodeNote {
  std::string csi_id;
  std::string name;

  std::string Encode() const { return csi_id + "\n" + name; }
  static NodeNote Decode(const std::string& text);
};

// By node.
inline constexpr core::Notes<NodeNote> kNodes("swarm/node/");
// By "volume/node": the shim has detached it, although Swarm's record still names that node.
inline constexpr core::Notes<core::Mark> kDetached("swarm/detached/");
// By CSI ID: Swarm's ID of the record that the volume was attached for. After `docker volume rm
// --force` and a new create, the new record knows nothing of the nodes that have the old one
// mounted.
inline constexpr core::Notes<std::string> kRecords("swarm/record/");
// By a volume's name: the CSI ID in its saved record.
inline constexpr core::Notes<std::string> kSaved("swarm/saved/");
// By volume: it was not active when the scheduler may first have seen it, and that goes by its
// first sight for its whole term.
inline constexpr core::Notes<core::Mark> kInactive("swarm/inactive/");
// By CSI ID: the operator has named its gone node, so the next detach without a node is settled.
inline constexpr core::Notes<core::Mark> kNamelessSettled("swarm/settled/");
// By CSI ID: the CSI ID of this node, which has attached the volume for itself.
inline constexpr core::Notes<std::string> kOwnAttaches("swarm/own-attach/");
// By CSI ID: from before that attach is sent until its outcome is known.
inline constexpr core::Notes<core::Mark> kLostOwnAttaches("swarm/own-attach-lost/");
// By CSI ID: the attach that this node has mounted it under, and the last that it has let go.
inline constexpr core::Notes<std::string> kMountedAttach("swarm/mounted-attach/");
inline constexpr core::Notes<std::string> kReleasedAttach("swarm/released-attach/");
// By volume: its topology, if its context lacks that. Only earlier shims have left such volumes.
inline constexpr core::Notes<std::string> kTopologies("swarm/topology/");
// By CSI ID: the disk must not be deleted.
inline constexpr core::Notes<core::Mark> kKept("swarm/kept/");
// Under the empty key: the plugin may have run without the shim when Swarm read its capabilities.
inline constexpr core::Notes<core::Mark> kOldCapabilities("swarm/old-capabilities/");

// Notes the nodes, and erases the notes about nodes and attachments that are out of date.
void ReconcileNotes(ReconcilePass& pass);
// Notes the disks that must not be deleted, for when Docker's API fails.
void NoteKeptDisks(ReconcilePass& pass);

// As the node reports it, or last did. Empty if it never has.
std::string CsiIdOf(const core::Ledger& ledger, const ClusterView& view,
                    const std::string& node_id);
// The nodes that have reported that CSI ID, listed or not.
std::vector<std::string> NodesKnownAs(const core::Ledger& ledger, const std::string& csi_node);
// Its host's name, or else its ID.
std::string NodeName(const core::Ledger& ledger, const ClusterView& view,
                     const std::string& node_id);

inline void NoteDetached(core::Ledger& ledger, const Volume& volume, const std::string& node_id) {
  kDetached.Set(ledger, volume.id + "/" + node_id);
}

inline bool IsNotedDetached(const core::Ledger& ledger, const Volume& volume,
                            const std::string& node_id) {
  return kDetached.Has(ledger, volume.id + "/" + node_id);
}

}  // namespace shim::swarm
