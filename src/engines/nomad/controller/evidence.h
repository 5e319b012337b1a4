#pragma once

#include "engines/nomad/watcher.h"

// Whether a volume may be taken from a node. Everything here asks Nomad afresh.
namespace shim::nomad {

struct VolumeEvidence {
  VolumeState state;
  Nodes nodes;
};

async::Task<absl::StatusOr<VolumeEvidence>> GatherEvidence(Watcher& watcher, std::string volume_id);

// For the shim's own detach: OK only if the node is gone, or is ready and has neither a claim nor
// an allocation that could have the volume mounted. Otherwise the error says why it is kept.
async::Task<absl::Status> CheckUnused(Link& link, Membership members, const VolumeState& state,
                                      std::string node);

// The record by which the node still has the volume mounted. One that was not ready by `evidence`,
// and still is not, is left to the caller.
async::Task<absl::StatusOr<std::optional<Mount>>> FindMount(Link& link, const Watcher& watcher,
                                                            const VolumeEvidence& evidence,
                                                            std::string node);

// Ends the hold of that record of a mount, if its node is gone by a fresh list or by
// `declared_gone`. A node that is still listed may come back, so its record stays, marked as
// fenced.
async::Task<absl::Status> ForgetMount(Link& link, Watcher& watcher, std::string path,
                                      std::string declared_gone);

// For DetachGate, about a detach that the shim or the operator wants. It gives the evidence by
// which the volume is unused there.
async::Task<absl::StatusOr<VolumeEvidence>> CheckDetach(Link& link, Watcher& watcher,
                                                        const core::Detach& detach);

// An error names an allocation that is still stopping and holds a claim, on any plugin's volume,
// if this version of Nomad would release that claim when it is woken.
async::Task<absl::Status> CheckNoneStopping(Link& link, Watcher& watcher);

}  // namespace shim::nomad
