#pragma once

#include "proxy/admin/messages.h"

namespace shim::inspect {

// The faults that this version of the engine ("swarm" or "nomad") is known for.
void ExamineVersion(const std::string& engine, const std::string& version, api::Findings& findings);

}  // namespace shim::inspect
