#pragma once

#include "engines/nomad/reconciler.h"

namespace shim::nomad {

// Adds what the last snapshot shows.
void DescribeCluster(const Link& link, const Watcher& watcher, const Reconciler& reconciler,
                     core::Report& report);

// Adds what the paths tell, which is all that a shim without a snapshot has.
void DescribeMounts(core::Report& report);

}  // namespace shim::nomad
