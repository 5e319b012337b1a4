#pragma once

#include "engines/nomad/controller/reconciler.h"

namespace shim::nomad {

// Adds what the last view shows.
void DescribeCluster(const Link& link, const Watcher& watcher, const Reconciler& reconciler,
                     const Outages& outages, core::Report& report);

// Adds what the paths tell, which is all that a shim without a view has.
void DescribeMounts(core::Report& report);

}  // namespace shim::nomad
