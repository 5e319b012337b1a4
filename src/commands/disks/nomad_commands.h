#pragma once

#include "commands/inspect/inventory.h"

// Nomad has commands of its own for these. Each function gives the error that names one.
namespace shim::disks {

inline bool IsNomads(const inspect::Plugin& plugin) { return plugin.shim().engine() == "nomad"; }

absl::Status ResizeInNomad(const std::string& size);
absl::Status CreateSnapshotInNomad(const std::string& volume, const std::string& name);
absl::Status ListSnapshotsInNomad(const inspect::Plugin& plugin);
absl::Status RemoveSnapshotInNomad(const inspect::Plugin& plugin, const std::string& snapshot);

}  // namespace shim::disks
