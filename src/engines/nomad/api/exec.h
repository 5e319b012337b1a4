#pragma once

#include "engines/nomad/api/session.h"

namespace shim::nomad_api {

// As `nomad alloc exec`: the command's input, and its output and errors as one. Nomad checks the
// token only then, so the first read gives PERMISSION_DENIED.
absl::StatusOr<std::unique_ptr<http::Stream>> Exec(const Session& nomad,
                                                   const std::string& allocation_id,
                                                   const std::string& task,
                                                   const std::vector<std::string>& command);

}  // namespace shim::nomad_api
