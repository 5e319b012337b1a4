#pragma once

#include "core/ledger/notes.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// What this manager knows of a volume on a node, beyond Swarm's mark and the ledger's step.
enum class AttachState {
  kPlain,       // Nothing: those two say it all.
  kAsked,       // Swarm has asked this leader for the attach that is pending.
  kOutOfReach,  // That attach was refused for the volume's topology.
  kKeptOut,     // That attach was refused for another user.
  kDeclined,    // It was answered and not made, so no detach is due either.
  kGranted,     // Swarm's attach brought no grant, and a query takes one to the node.
  kDropped,     // Swarm has removed its mark without a detach, so the shim owes one.
};

enum class AttachEvent {
  kAsk,          // Swarm calls for the attach.
  kRefuseReach,  // The leader's shim answers in one of these three ways.
  kRefuseUser,
  kDecline,
  kGrant,    // A task waits, and the node may have the volume.
  kDrop,     // The ledger has it attached, and Swarm's record does not.
  kLapse,    // The cluster no longer shows what the state was about.
  kDetach,   // Swarm calls for the detach.
  kNewTerm,  // Swarm has connected to the plugin anew.
};

AttachState After(AttachState state, AttachEvent event);

struct AttachKey {
  std::string csi_id;
  std::string csi_node;

  std::string ToString() const { return csi_id + " " + csi_node; }
  auto operator<=>(const AttachKey&) const = default;
};

struct Attachment {
  AttachState state = AttachState::kPlain;
  absl::Time since;
  Grant grant;  // While it is kGranted.

  bool refused() const {
    return state == AttachState::kOutOfReach || state == AttachState::kKeptOut;
  }
  bool asked() const { return state == AttachState::kAsked || refused(); }
};

// One record for each volume and node. They may all be lost, which costs only time.
class Attachments {
 public:
  explicit Attachments(const async::Executor& clock) : clock_(clock) {}

  Attachment Of(const AttachKey& key) const;
  // Those that are not kPlain.
  const std::map<AttachKey, Attachment>& all() const { return records_; }

  void Apply(const AttachKey& key, AttachEvent event, Grant grant = {});
  void ApplyToAll(AttachEvent event);
  void LapseIf(AttachState state,
               const std::function<bool(const AttachKey&, const Attachment&)>& is_over);

 private:
  const async::Executor& clock_;
  std::map<AttachKey, Attachment> records_;
};

// A dead mark is one that Swarm will never clear, although nothing is attached for it. The ledger
// keeps them, by Swarm's IDs as "volume/node", because the node may never have told its CSI ID.
inline constexpr core::Notes<core::Flag> kDeadMarks("swarm/detached/");

inline void NoteDetached(core::Ledger& ledger, const Volume& volume, const std::string& node_id) {
  kDeadMarks.Set(ledger, volume.id + "/" + node_id);
}

inline bool IsNotedDetached(const core::Ledger& ledger, const Volume& volume,
                            const std::string& node_id) {
  return kDeadMarks.Has(ledger, volume.id + "/" + node_id);
}

}  // namespace shim::swarm
