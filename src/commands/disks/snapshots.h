#pragma once

#include "commands/disks/driver.h"

namespace shim::disks {

// The oldest first.
absl::StatusOr<std::vector<swarm::VolumeSnapshot>> ListSnapshots(const Driver& driver);

// Returns once it is ready. An empty `name` makes an automatic one, named after the time.
absl::StatusOr<swarm::VolumeSnapshot> CreateSnapshot(const Driver& driver,
                                                     const swarm::Volume& volume,
                                                     const std::string& name,
                                                     const Patience& patience,
                                                     const core::Context& options = {});

// What the operator should know of this plugin's snapshots before relying on one.
std::vector<std::string> SnapshotWarnings(const Driver& driver);

// Returns once the plugin has deleted it. DATA_LOSS if the storage may have it, and the plugin does
// not say under which ID. `force` is the operator's word that the storage does not.
absl::Status RemoveSnapshot(const Driver& driver, const std::string& name, const Patience& patience,
                            bool force = false);

// Of `all`, the oldest first: the automatic snapshots of `taken`'s volume that are older than it,
// and that have failed, never got ready, or are not among the newest `keep` that are ready.
std::vector<swarm::VolumeSnapshot> Outdated(const std::vector<swarm::VolumeSnapshot>& all,
                                            const swarm::VolumeSnapshot& taken, int keep);

api::Snapshot Encode(const Driver& driver, const swarm::VolumeSnapshot& snapshot);

}  // namespace shim::disks
