#pragma once

#include "commands/inspect/terminal.h"
#include "proxy/admin/messages.h"

// What the commands say of mounts that are lost or fail.
namespace shim::inspect {

void PrintSickMounts(const Terminal& terminal, const std::vector<const api::Volume*>& volumes);
void ExamineSickMounts(const api::Report& report, api::Findings& findings);

}  // namespace shim::inspect
