#pragma once

#include "engines/swarm/state/pass.h"

// The repairs that change Swarm's record of a volume. The record is first saved in a config, and
// each step is chosen from what the cluster shows, so any leader can finish what another began.
namespace shim::swarm {

// Replaces a record that Swarm would keep "in use" for good, or would never give to a task: save,
// pause, remove, create, restore its availability, discard.
//
// Also drains a volume for a moment, if Swarm has forgotten to publish it for its only task and
// there is no room for a holder. Swarm then replaces that task.
void ReconcileRecords(ReconcilePass& pass, core::Plugin& plugin);

}  // namespace shim::swarm
