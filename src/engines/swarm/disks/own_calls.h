#pragma once

#include "core/services.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// The leader's calls to the controller that Swarm has not asked for.
//
// Docker's API never shows a secret, and this leader may have had no call for the volume yet. So it
// creates a sentinel that names the same secrets, and takes them from Swarm's CreateVolume.
struct OwnCalls {
  async::Task<core::Answer> Send(core::Request request, SecretIds secrets,
                                 core::SendOptions options) const;

  const core::Services& services;
  Api& api;
  ReconcilerState& state;
  const std::shared_ptr<const ClusterView>& latest;  // Null while the API fails.
  std::string driver;
};

}  // namespace shim::swarm
