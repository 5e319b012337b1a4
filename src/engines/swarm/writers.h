#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/snapshot.h"

// Swarm enforces a volume's sharing mode only among the tasks that it counts. It does not count
// global tasks, and a new leader deletes the tasks of removed services, even those that still run.
namespace shim::swarm {

// The node that may be writing to a volume which allows only one writer, if a task on `node_id`
// would be a second. Null if there is none. Without a `ledger`, it goes by Swarm's records alone.
const Node* OtherWriter(const core::Ledger* ledger, const ClusterSnapshot& snapshot,
                        const Volume& volume, const std::string& node_id);

// A node that is out of reach, and may run a user that Swarm has forgotten or that its next leader
// will forget. Null if there is none, or if the volume may have any number of writers.
// `until_unmounted` also counts a node that is back, but has yet to stop that user.
const Node* ForgottenWriter(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                            const Volume& volume, bool until_unmounted);

}  // namespace shim::swarm
