#pragma once

#include "engines/nomad/controller/evidence.h"

// Nomad releases no claim without its own detach, for which it needs the node's CSI ID. It lacks
// that for a node that died while its agent started, and before 1.10 for one that was purged. Such
// a claim ends only with its registration.
namespace shim::nomad {

// What a new registration would need, going by the records of the attaches to these nodes.
Withheld WithheldOf(const Volume& volume, const VolumeState& state,
                    const std::vector<std::string>& nodes);

// Detaches the volume from the gone nodes and registers it anew. Nothing is touched unless a copy
// under another name has shown that Nomad takes the registration back whole. OK if it turns out not
// to be pinned. `declared_gone` is the operator's word, and may be empty.
async::Task<absl::Status> Replace(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                  std::string volume_id, VolumeName name, std::string declared_gone,
                                  bool woken_in_vain);

// Registers the volume if Nomad lacks it.
async::Task<absl::Status> PutBack(Link& link, SavedVolume saved);

// Nomad does not notice by itself that a blocked job's volume has become free.
// False if it has to be tried again.
async::Task<bool> Unblock(Link& link, std::string space);

}  // namespace shim::nomad
