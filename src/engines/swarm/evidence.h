#pragma once

#include "core/ledger/ledger.h"
#include "core/model/report.h"
#include "engines/swarm/api.h"
#include "engines/swarm/snapshot.h"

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

struct Attachment {
  std::string csi_id;
  std::string csi_node;
  // The operator has said that its node is gone, in person or through node-gone-after.
  bool given_up = false;
};

Verdict Judge(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
              const Attachment& attachment);

// Asks Swarm again about each thing that a verdict to free rests on. CANCELLED if it has changed.
async::Task<absl::Status> Confirm(const core::Ledger& ledger, Api& api,
                                  std::shared_ptr<const ClusterSnapshot> snapshot,
                                  Attachment attachment);

// Which of Swarm's records an attached volume belongs to. After `docker volume rm --force` and a
// new create, the new record knows nothing of the nodes that still have the old one mounted.
void NoteRecord(core::Ledger& ledger, const Volume& volume);
void ForgetRecord(core::Ledger& ledger, const std::string& csi_id);
void ForgetUnattachedRecords(core::Ledger& ledger);

}  // namespace shim::swarm
