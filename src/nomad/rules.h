#pragma once

#include "core/core.h"
#include "nomad/api.h"
#include "nomad/site.h"

namespace shim::nomad {

// The core's rules under Nomad.
core::EngineFactory Rules(std::shared_ptr<Api> api, Site site);

}  // namespace shim::nomad
