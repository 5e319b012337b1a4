#pragma once

#include "core/services.h"
#include "engines/nomad/controller/evidence.h"

// The operator's `release`, on a shim that has the plugin's controller.
namespace shim::nomad {

async::Task<absl::StatusOr<core::ReleasePlan>> PlanRelease(Link& link, Watcher& watcher,
                                                           const core::AttachRule& attaches,
                                                           core::ReleaseRequest release);

// Ends the claims that are left once the volume is detached.
async::Task<absl::Status> EndClaims(Link& link, Watcher& watcher, const core::AttachRule& attaches,
                                    core::ReleaseRequest release);

}  // namespace shim::nomad
