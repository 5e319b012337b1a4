#pragma once

#include "cli/inventory.h"

// Nomad has commands of its own for these. Each function gives the error that names one.
namespace shim::manage {

inline bool IsNomads(const cli::Plugin& plugin) { return plugin.shim().engine() == "nomad"; }

absl::Status ResizeInNomad(const std::string& size);
absl::Status CreateSnapshotInNomad(const std::string& volume, const std::string& name);
absl::Status ListSnapshotsInNomad(const cli::Plugin& plugin);
absl::Status RemoveSnapshotInNomad(const cli::Plugin& plugin, const std::string& snapshot);

}  // namespace shim::manage
