#pragma once

#include "core/model/notice.h"
#include "core/model/policy.h"
#include "core/model/presence.h"
#include "engines/nomad/state/variables.h"

// Nomad's state as the rules see it, and the plain conclusions from it.
namespace shim::nomad {

using Nodes = std::map<std::string, Node>;  // By Nomad's ID.

// All that Nomad holds about one piece of storage.
struct VolumeState {
  std::string id;  // The CSI ID.
  std::vector<Volume> registrations;
  std::vector<Attachment> attachments;
  std::vector<Mount> mounts;              // Only in a view.
  std::vector<StoredFailover> failovers;  // Likewise.

  const Attachment* AttachmentTo(const std::string& node) const;
  const Mount* MountOn(const std::string& node) const;
};

struct ClusterView {
  absl::Time asked = absl::InfinitePast();
  std::map<std::string, VolumeState> volumes;  // By CSI ID.
  Nodes nodes;
  std::vector<VolumeName> own_volumes;  // Sentinels and rehearsals.
  bool has_records = false;             // The attachments could be read.

  // Empty for a volume of which nothing is known.
  const VolumeState& Of(const std::string& volume_id) const;
  const Volume* Find(const VolumeName& name) const;
};

using core::Presence;

inline constexpr absl::Duration kTimeToCatchUp = absl::Seconds(30);

// Tells where a node stands.
struct Membership {
  // Either ID may be empty.
  Presence Of(const std::string& node_id, const std::string& csi_id) const;
  // A mount is on one of Nomad's nodes, whatever others have the same CSI ID.
  Presence Of(const Mount& mount) const;
  std::string NameOf(const Mount& mount) const;
  // A node that comes back still runs the allocations that were written off, until it hears of it.
  bool IsCatchingUp(const std::string& node_id) const;
  bool IsDeclaredGone(const std::string& node_id, const std::string& csi_id) const;
  // The listed node with that CSI ID, and one that is ready if there are several.
  const Node* WithCsiId(const std::string& csi_id) const;
  std::string NameOf(const std::string& node_id, const std::string& csi_id) const;

  const Nodes& nodes;
  absl::Time now;
  std::string declared_gone;  // The operator's word: a name or either ID.
};

// Whether a claim is on the attachment's node. That of a collected allocation might be.
bool IsClaimed(const VolumeState& state, const Attachment& attachment, const Nodes& nodes,
               bool count_collected = true);

// The name of the node with that CSI ID, if it is not ready and has not unmounted the volume.
std::optional<std::string> AbsentUser(const VolumeState& state, const Membership& members,
                                      const std::string& node);

// The ID of a node that an open failover has shut out, and that has been down ever since. Or empty.
std::string FencedNode(const VolumeState& state, const Nodes& nodes);

// "allocation web.app[0] (5f3a09c1)"
std::string Mention(const Allocation& allocation);

// How the operator says that a node which is not ready will not write again.
std::string DeclareGone(const Membership& members, const std::string& volume_id,
                        const std::string& node_id, const std::string& csi_id);
// The command that has Nomad forget a node.
std::string Purge(const std::string& node_id);

inline constexpr char kNoPluginTopic[] = "no-plugin";

// What stands between a registration and the end of those claims whose allocations have ended.
struct Verdict {
  enum class Kind {
    kFine,
    kLeaked,  // Nomad would release them, if it looked.
    kPinned,  // They are on nodes that are gone, and only a new registration ends them.
    kKept,    // The shim does nothing, for the reason in `notice`.
  };

  Kind kind = Kind::kFine;
  core::Notice notice;
  std::vector<std::string> gone_nodes;  // For kPinned: those whose CSI ID is known.
};

// A collected allocation's claim may have no record to tell its node. It counts as on a gone one if
// `woken_in_vain`, or if the operator says that one is gone.
Verdict Judge(const Volume& volume, const std::vector<Attachment>& attachments,
              const Membership& members, bool plugin_attaches, bool woken_in_vain = false);

// The newest client's. Servers are never older.
std::string VersionOf(const Nodes& nodes);
// From 1.6.1, Nomad makes one controller call at a time for each plugin.
bool CallsOneAtATime(const Nodes& nodes);
// From 1.10, Nomad releases a claim on a node that it no longer lists, but skips the detach.
bool ReleasesGoneClaims(const Nodes& nodes);
// From 1.11, Nomad leaves the claim of an allocation that is still stopping, and pauses between its
// attempts to release a claim.
bool ReleasesWithCare(const Nodes& nodes);

}  // namespace shim::nomad
