#pragma once

#include "engines/nomad/controller/reconciler.h"

namespace shim::nomad {

// The one repair that a shim makes while another is acting: it replaces a registration whose
// secrets it has seen, since the acting shim may never have.
async::Task<> StandBy(Link& link, Watcher& watcher, const Reconciler& reconciler,
                      const core::AttachRule& attaches);

}  // namespace shim::nomad
