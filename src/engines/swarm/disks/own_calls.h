#pragma once

#include "core/services.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// The leader's calls to the controller for an operator's command.
//
// Docker's API never shows a secret, and this leader may have had no call for the volume yet. So it
// creates a sentinel that names the same secrets, and takes them from Swarm's CreateVolume.
struct OwnCalls {
  async::Task<core::Answer> Send(core::Request request, SecretIds secrets,
                                 core::SendOptions options) const;

  core::Plugin& plugin;
  core::Ledger& ledger;
  core::OperationTable& operations;
  core::PluginCaller& caller;
  Api& api;
  ReconcilerState& state;
  const std::shared_ptr<const ClusterView>& latest;  // Null while the API fails.
};

}  // namespace shim::swarm
