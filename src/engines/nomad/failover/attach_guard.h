#pragma once

#include "engines/nomad/failover/outages.h"

namespace shim::nomad {

// Holds an attach while a failover is in its way: one from another node that is about to be made,
// or one from this node, whose old mount could write again once the volume is attached.
struct AttachGuard {
  // It waits for some seconds, and lets other calls on the volume pass meanwhile. An error is one
  // that Nomad's client retries.
  async::Task<absl::Status> Admit(core::Operation& operation) const;

  Link& link;
  Watcher& watcher;
  const Outages& outages;
};

}  // namespace shim::nomad
