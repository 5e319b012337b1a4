#pragma once

#include "core/ledger/notes.h"
#include "engines/swarm/state/pass.h"

// What a shim keeps in the ledger besides its steps and its dead marks.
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
// By CSI ID: Swarm's ID of the record that the volume was attached for. After `docker volume rm
// --force` and a new create, the new record knows nothing of the nodes that have the old one
// mounted.
inline constexpr core::Notes<std::string> kRecords("swarm/record/");
// By a volume's name: the CSI ID in its saved record.
inline constexpr core::Notes<std::string> kSaved("swarm/saved/");
// By volume: it was not active when the scheduler may first have seen it, and that goes by its
// first sight for its whole term.
inline constexpr core::Notes<core::Flag> kInactive("swarm/inactive/");
// By "CSI ID/node": a failover from that node is not over. Without the node: one has begun,
// and has not moved the volume. A list that leaves a failover out must not lead to a grant.
inline constexpr core::Notes<core::Flag> kBarred("swarm/barred/1/");
// By Swarm's ID of a record that was replaced while this node had it. See failover/old_mounts.h.
struct OldRecord {
  std::string csi_id;
  bool dropped = false;

  std::string Encode() const { return (dropped ? "1" : "0") + csi_id; }
  static OldRecord Decode(const std::string& text) { return {text.substr(1), text[0] == '1'}; }
};
inline constexpr core::Notes<OldRecord> kOldRecords("swarm/old-record/1/");
// By CSI ID: the operator has named its gone node, so the next detach without a node is settled.
inline constexpr core::Notes<core::Flag> kNamelessSettled("swarm/settled/");
// By CSI ID: the disk must not be deleted.
inline constexpr core::Notes<core::Flag> kKept("swarm/kept/");
// By Swarm's IDs as "volume/node": the one writer was last seen there. A new leader deletes the
// task of a removed service, whether or not its node has stopped it.
inline constexpr core::Notes<core::Flag> kWriters("swarm/writer/1/");
// Under the empty key: the plugin may have run without the shim when Swarm read its capabilities.
inline constexpr core::Notes<core::Flag> kOldCapabilities("swarm/old-capabilities/");
// Under the empty key: the shim has restarted the plugin, and not seen its mounts propagate since.
inline constexpr core::Notes<core::Flag> kRestarted("swarm/restarted/1/");

// By name: the named volumes that Docker knows on this node. Each has the ID of the record that it
// was last mounted from, or none.
inline constexpr core::Notes<std::string> kNames("swarm/named/1/");
// By name: the volumes that this node made without a swarm. See named/host_volumes.h.
inline constexpr core::Notes<core::Flag> kHostNames("swarm/host-name/1/");

// Whether the container has that record, also if it runs with it as a named volume.
bool Uses(const core::Ledger& ledger, const Container& container, const std::string& record);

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

}  // namespace shim::swarm
