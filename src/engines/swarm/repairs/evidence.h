#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/api.h"
#include "engines/swarm/state/pass.h"
#include "engines/swarm/state/view.h"

// Whether Swarm still needs a volume on a node that it is attached to.
namespace shim::swarm {

struct Verdict {
  enum Kind {
    kWanted,
    kInDoubt,  // `notice` says why.
    kGone,     // The node is.
    kDropped,  // The node has let go, and Swarm will send no detach that names it.
  };

  Kind kind = kDropped;
  core::Notice notice;
  std::vector<std::string> settles;  // Nodes that Swarm's record will name even after the detach.

  bool frees() const { return kind == kGone || kind == kDropped; }
};

// An attachment that might be undone.
struct Candidate {
  std::string csi_id;
  std::string csi_node;
  // The operator has said that its node is gone.
  bool given_up = false;
  // An attach that is pending for no task does not count.
  bool ignore_pending = false;
};

Verdict Judge(const core::Ledger& ledger, const ClusterView& view, const Candidate& candidate);

// A list can leave a node out. This fails unless Swarm confirms the removal of each unlisted node
// that these records name, or that had that CSI ID.
async::Task<absl::Status> CheckUnlistedNodes(const core::Ledger& ledger, Api& api,
                                             const ClusterView& view,
                                             std::vector<const Volume*> records,
                                             std::string csi_node);

// For DetachGate, about a detach that the leader's shim wants. It asks Swarm again about each thing
// that a verdict to free rests on, since a list can leave things out.
async::Task<absl::Status> CheckDetach(const core::Ledger& ledger, const ReconcilerState& state,
                                      Api& api, std::shared_ptr<const ClusterView> view,
                                      Candidate candidate);

// The name of that node, if it is down or removed and has not reported the volume unmounted.
std::optional<std::string> AbsentUser(const core::Ledger& ledger, const ClusterView& view,
                                      const Candidate& candidate);

// A single-node volume is granted to a node only after its detach from the last.
bool HasMovedOn(const ClusterView& view, const Volume& record);

}  // namespace shim::swarm
