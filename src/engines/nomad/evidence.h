#pragma once

#include "engines/nomad/watcher.h"

// Whether a volume may be taken from a node. Everything here asks Nomad afresh.
namespace shim::nomad {

struct VolumeEvidence {
  VolumeState state;
  Nodes nodes;
};

async::Task<absl::StatusOr<VolumeEvidence>> GatherEvidence(Link& link, Watcher& watcher,
                                                           std::string volume_id);

// For the shim's own detach: OK only if the node is gone, or is ready and has neither a claim nor
// an allocation that could have the volume mounted. Otherwise the error says why it is kept.
async::Task<absl::Status> CheckUnused(Link& link, Membership members, const VolumeState& state,
                                      std::string node);

// An allocation that holds a claim on a ready node, and has not ended.
struct Occupant {
  Allocation allocation;
  // Another registration of the same storage has a claim there that is over.
  bool shares_storage = false;
};

// For Nomad's own detach. An error means that the API failed, and that the last snapshot shows
// nobody.
async::Task<absl::StatusOr<std::optional<Occupant>>> FindOccupant(Link& link, Watcher& watcher,
                                                                  std::string volume_id,
                                                                  std::string node);

// For DetachGate, about a detach that the shim or the operator wants. It gives the evidence by
// which the volume is unused there.
async::Task<absl::StatusOr<VolumeEvidence>> CheckDetach(Link& link, Watcher& watcher,
                                                        const core::Detach& detach);

// For DetachGate, about Nomad's own detach: it passes unless an allocation is known to be in its
// way.
class Guard {
 public:
  Guard(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  async::Task<absl::Status> CheckDetach(const core::Operation& operation,
                                        const core::Detach& detach);

 private:
  absl::Status CheckStillMeant(const core::Operation& operation, const core::Detach& detach);

  Link& link_;
  Watcher& watcher_;
  // When a detach that could not be checked was first refused, by volume and node.
  std::map<std::pair<std::string, std::string>, absl::Time> doubted_;
};

// An error names an allocation that is still stopping and holds a claim, on any plugin's volume.
async::Task<absl::Status> CheckNoneStopping(Link& link, const Watcher& watcher);

}  // namespace shim::nomad
