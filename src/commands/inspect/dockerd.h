#pragma once

#include "lib/http/endpoint.h"
#include "proxy/admin/messages.h"

namespace shim::inspect {

// What Docker itself tells, which also works before any shim does. If it is in no swarm, that is a
// finding only with `swarm_expected`. Returns whether it has judged the engine's version.
bool ExamineDocker(const http::Endpoint& endpoint, bool swarm_expected, api::Findings& findings);

}  // namespace shim::inspect
