#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/state/view.h"

// Swarm enforces a volume's sharing mode only among the tasks that it counts. It does not count
// global tasks, and a new leader deletes the tasks of removed services, even those that still run.
namespace shim::swarm {

// Whether the tasks on that node would break the sharing mode among themselves.
bool IsCrowded(const ClusterView& view, const Volume& volume, const std::string& node_id);

// Another node that may have the volume, where its scope or sharing leaves no room for the tasks on
// `node_id`. Null if there is none. Without a `ledger`, it goes by Swarm's records alone.
const Node* Rival(const core::Ledger* ledger, const ClusterView& view, const Volume& volume,
                  const std::string& node_id);

// A node that is out of reach, and may run a user that Swarm has forgotten or that its next leader
// will forget. Null if there is none, or if the volume may have any number of writers.
// `until_unmounted` also counts a node that is back, but has yet to stop that user.
const Node* ForgottenWriter(const core::Ledger& ledger, const ClusterView& view,
                            const Volume& volume, bool until_unmounted);

// The tasks that run side by side against its scope or sharing. Empty if none do.
std::vector<const Task*> ExcessUsers(const ClusterView& view, const Volume& volume);

}  // namespace shim::swarm
