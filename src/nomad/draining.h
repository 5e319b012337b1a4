#pragma once

#include "nomad/link.h"

namespace shim::nomad {

// After SIGTERM. A drain can stop the plugin before its users, which then cannot unmount. So this
// waits until nothing is mounted or the task is about to be killed, unless Nomad says that the node
// is not draining.
flow::Task<> OutlastUsers(Link& link);

}  // namespace shim::nomad
