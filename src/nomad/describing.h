#pragma once

#include "nomad/acting.h"

namespace shim::nomad {

// Adds what the last view shows.
void DescribeCluster(const Link& link, const Watcher& watcher, const Acting& acting,
                     core::Report& report);

}  // namespace shim::nomad
