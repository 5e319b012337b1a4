#pragma once

#include "core/services.h"
#include "engines/nomad/api.h"
#include "engines/nomad/state/deployment.h"

namespace shim::nomad {

// The core's rules under Nomad.
core::EngineFactory Factory(std::shared_ptr<Api> api, Deployment deployment);

}  // namespace shim::nomad
