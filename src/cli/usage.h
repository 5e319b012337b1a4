#pragma once

#include "cli/inventory.h"
#include "cli/terminal.h"

namespace shim::cli {

// For `status --usage`: says for each volume without figures why it has none.
void ExplainUnknownUsage(Plugin& plugin);
// For `status` without it.
void ClearUsage(Plugin& plugin);

void PrintUsage(const Terminal& terminal, const Plugin& plugin);

}  // namespace shim::cli
