#pragma once

#include "core/model/known_fault.h"

namespace shim::swarm {

// What `doctor` says of each version of Docker.
core::KnownFaults KnownFaults();

}  // namespace shim::swarm
