#pragma once

#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"

namespace shim::inspect {

// Asks the plugin's shims where the volume is mounted, and this host who is on those mounts.
std::vector<api::Process> ProcessesOn(const Found& found);

api::Explanation Explain(const Found& found, const std::vector<api::Process>& processes);

void PrintExplanation(const Terminal& terminal, const api::Explanation& explanation,
                      absl::Time now);

}  // namespace shim::inspect
