#pragma once

#include "core/services.h"
#include "engines/swarm/api.h"
#include "engines/swarm/calls/grant_check.h"
#include "engines/swarm/calls/guard.h"
#include "engines/swarm/calls/mount_links.h"
#include "engines/swarm/calls/propagation.h"

namespace shim::swarm {

// Swarm's calls to the node service.
class NodeCalls {
 public:
  // The last two are null without the Docker API.
  NodeCalls(const core::Services& core, const Guard& guard, Watcher* watcher,
            PropagationCheck* propagation)
      : core_(core), guard_(guard), propagation_(propagation), grants_(core, watcher) {}

  async::Task<core::Answer> Stage(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Publish(core::Operation& operation, core::Request request);
  async::Task<core::Answer> Unpublish(core::Operation& operation, core::Request request,
                                      core::Reason why = {});

 private:
  // Gives the refusal, if this node must not mount the volume.
  async::Task<std::optional<core::Answer>> Screen(core::Request& request);
  async::Task<std::optional<core::Reason>> CheckTopology(const core::Request& request);
  async::Task<core::Answer> Unmount(core::Operation& operation, core::Request request,
                                    core::Reason own_reason);
  async::Task<core::Answer> UnstageAfter(core::Operation& operation, core::Request unstage,
                                         core::Reason why);
  async::Task<std::vector<std::string>> StagingPathsOf(const core::Request& unpublish);
  async::Task<std::optional<std::string>> UnrecordedStage(const core::Request& unpublish);

  const core::Services core_;
  const Guard& guard_;
  PropagationCheck* const propagation_;
  GrantCheck grants_;
  const MountLinks links_{core_.host, core_.ledger};
};

}  // namespace shim::swarm
