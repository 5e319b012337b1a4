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

// For Nomad's own detach. An error means that the API failed, and that the last view shows nobody.
async::Task<absl::StatusOr<std::optional<Occupant>>> FindOccupant(Link& link, Watcher& watcher,
                                                                  std::string volume_id,
                                                                  std::string node);

// An error names an allocation that is still stopping and holds a claim, on any plugin's volume.
async::Task<absl::Status> CheckNoneStopping(Link& link, const Watcher& watcher);

}  // namespace shim::nomad
