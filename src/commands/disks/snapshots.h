#pragma once

#include "commands/disks/driver.h"

namespace shim::disks {

absl::Status NoSnapshots(const std::string& driver);
// As Docker has it for a volume, so that the name can stand in an option.
absl::Status CheckSnapshotName(const std::string& name);
std::string AutomaticName(const std::string& volume, absl::Time time);
// Those that are given, and those of its volume that the plugin needs again.
core::Context SnapshotOptions(const api::Offers& offers, const core::Context& of_volume,
                              core::Context given);

// The oldest first.
absl::StatusOr<std::vector<swarm::VolumeSnapshot>> ListSnapshots(const Driver& driver);

// Returns once it is ready. An empty `name` makes an automatic one, named after the time.
absl::StatusOr<swarm::VolumeSnapshot> CreateSnapshot(const Driver& driver,
                                                     const swarm::Volume& volume,
                                                     const std::string& name,
                                                     const Patience& patience,
                                                     const core::Context& options = {});

// What the operator should know of this plugin's snapshots before relying on one.
std::vector<std::string> SnapshotWarnings(const api::Offers& offers);

// Returns once the plugin has deleted it. DATA_LOSS if the storage may have it, and the plugin does
// not say under which ID. `force` is the operator's word that the storage does not.
absl::Status RemoveSnapshot(const Driver& driver, const std::string& name, const Patience& patience,
                            bool force = false);

// Of `all`, the oldest first: the automatic snapshots of `taken`'s volume that are older than it,
// and that have failed, never got ready, or are not among the newest `keep` that are ready.
std::vector<swarm::VolumeSnapshot> Outdated(const std::vector<swarm::VolumeSnapshot>& all,
                                            const swarm::VolumeSnapshot& taken, int keep);

api::Snapshot Encode(const std::string& driver, const swarm::VolumeSnapshot& snapshot);

}  // namespace shim::disks
