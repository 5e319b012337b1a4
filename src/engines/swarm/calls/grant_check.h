#pragma once

#include "engines/swarm/watcher.h"

namespace shim::swarm {

// The node's side of sharing/grants.h. It mounts a volume under a grant, and gives that back with
// the unpublish. Swarm asks for a mount under a spent grant if its leader has overwritten the
// record with an old copy, and may then be detaching the volume.
class GrantCheck {
 public:
  // Without a `watcher`, no grant could come by query, so none is asked for.
  GrantCheck(const core::Services& core, Watcher* watcher) : core_(core), watcher_(watcher) {}

  // Before a stage or publish. It gives the refusal, or else completes the request with the publish
  // context that came with the grant.
  async::Task<std::optional<core::Answer>> Admit(core::Request& request);
  void GiveBack(const std::string& csi_id);

 private:
  async::Task<bool> HasIt(const core::Request& request) const;
  bool Take(const core::Request& request, const Grant& grant);

  const core::Services core_;
  Watcher* const watcher_;
  std::map<std::string, core::Context> contexts_;  // By CSI ID. No file may hold them.
};

}  // namespace shim::swarm
