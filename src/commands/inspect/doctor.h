#pragma once

#include "commands/inspect/inventory.h"
#include "commands/inspect/terminal.h"
#include "lib/http/endpoint.h"

namespace shim::inspect {

// `plugins` may be the error of not finding any. Docker is asked only if `docker` is given.
api::Findings Doctor(const absl::StatusOr<std::vector<Plugin>>& plugins,
                     const std::optional<http::Endpoint>& docker);

void PrintFindings(const Terminal& terminal, const api::Findings& findings);

}  // namespace shim::inspect
