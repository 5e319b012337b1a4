#pragma once

#include "engines/nomad/link.h"

namespace shim::nomad {

// Before a single-node volume is first mounted here: waits until no other node has it mounted.
// Where a plugin has no attach step, nothing else keeps the two apart. It fails only if the call is
// no longer wanted, or the shim is stopping.
async::Task<absl::Status> AwaitOtherNodes(Link& link, const core::Ledger& ledger,
                                          core::Operation& operation);

}  // namespace shim::nomad
