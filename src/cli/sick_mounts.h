#pragma once

#include "admin/messages.h"
#include "cli/terminal.h"

// What the commands say of mounts that are lost or fail.
namespace shim::cli {

void PrintSickMounts(const Terminal& terminal, const std::vector<const api::Volume*>& volumes);
void ExamineSickMounts(const api::Report& report, api::Findings& findings);

}  // namespace shim::cli
