#pragma once

#include "engines/nomad/controller/evidence.h"

namespace shim::nomad {

// Nomad looks for claims to release only when its table of volumes is written. This writes it, by
// registering and removing a sentinel. It is refused while an allocation with a claim is stopping,
// since older versions would release that claim too.
async::Task<absl::Status> Wake(Link& link, Watcher& watcher, std::string volume_id);

core::Reason WhyWake();

}  // namespace shim::nomad
