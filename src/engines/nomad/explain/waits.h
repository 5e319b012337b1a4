#pragma once

#include "engines/nomad/failover/outages.h"

namespace shim::nomad {

// Adds each task group that waits for a volume, with its cause. It starts from what waits, so a
// cause that is not known here is still reported, in Nomad's words.
void DescribeWaits(const Link& link, const Watcher& watcher, const Waiters& waiting,
                   const Outages& outages, core::Report& report);

}  // namespace shim::nomad
