#pragma once

#include "commands/inspect/goal.h"
#include "commands/inspect/terminal.h"

namespace shim::inspect {

// Polls until the goal is reached, is out of reach, or `timeout` has passed; only
// the first leaves `error` empty. What changes is printed on `progress`, if that is not null, and
// warnings on standard error.
api::Waited Wait(const TakeStock& take_stock, const Goal& goal, absl::Duration timeout,
                 const Terminal* progress);

}  // namespace shim::inspect
