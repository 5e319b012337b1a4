#pragma once

#include "engines/swarm/state/pass.h"

// The cluster volume behind a named one has the same name. Swarm allows each name once, so it does
// not matter how many managers try to create it.
namespace shim::swarm {

// An error unless all the options make sense, also those that a cluster volume has too.
absl::StatusOr<VolumeSpec> CheckOptions(core::Plugin& plugin, const core::Context& options);

// For a name that has no record: an error if a new one could take the place of data in use.
absl::Status CheckNameFree(const core::Ledger& ledger, const ClusterView& view,
                           const std::string& name);

// Creates the record that a task asks for. It never replaces one that has a disk.
void ReconcileNamedRecords(ReconcilePass& pass);

}  // namespace shim::swarm
