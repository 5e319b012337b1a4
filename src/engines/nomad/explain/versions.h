#pragma once

#include "core/model/known_fault.h"

namespace shim::nomad {

// What `doctor` says of each version of Nomad.
core::KnownFaults KnownFaults();

}  // namespace shim::nomad
