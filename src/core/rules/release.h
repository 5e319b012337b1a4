#pragma once

#include "core/steward.h"

namespace shim::core {

// The operator's `release`: undoes, in CSI's order, what the engine's rules clear.
async::Task<ReleaseResult> Release(Steward& steward, ReleaseOrder order);

}  // namespace shim::core
