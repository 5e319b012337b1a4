#pragma once

#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"

namespace shim::inspect {

// Has the running shims free the volume. They decide: this can override nothing.
api::Released Release(const Found& found, const std::string& node_gone, bool dry_run);

// The steps, and how it ended unless that was with an error.
void PrintReleased(const Terminal& terminal, const std::string& name,
                   const api::Released& released);

}  // namespace shim::inspect
