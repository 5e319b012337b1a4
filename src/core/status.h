#pragma once

#include "core/steward.h"

namespace shim::core {

// `volume_id` narrows the volumes to one, unless it is empty.
Report Describe(const Steward& steward, const std::string& volume_id);

}  // namespace shim::core
