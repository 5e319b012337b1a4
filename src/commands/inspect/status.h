#pragma once

#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"

namespace shim::inspect {

// All plugins' reports as one.
api::Report StatusOf(const std::vector<Plugin>& plugins);

void PrintStatus(const Terminal& terminal, const std::vector<Plugin>& plugins);

// These are also part of an explanation.
void PrintCalls(const Terminal& terminal, const std::vector<api::Call>& calls, absl::Time now);
void PrintNotice(const Terminal& terminal, const api::Notice& notice);

}  // namespace shim::inspect
