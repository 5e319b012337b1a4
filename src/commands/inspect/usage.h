#pragma once

#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"

namespace shim::inspect {

// For `status --usage`: says for each volume without figures why it has none.
void ExplainUnknownUsage(Plugin& plugin);
// For `status` without it.
void ClearUsage(Plugin& plugin);

void PrintUsage(const Terminal& terminal, const Plugin& plugin);

}  // namespace shim::inspect
