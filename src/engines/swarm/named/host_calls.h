#pragma once

#include "engines/swarm/calls/node_calls.h"
#include "engines/swarm/disks/provisioning.h"

namespace shim::swarm {

// The calls that Swarm would make for a volume, on a host that has none. Each may be repeated after
// a crash at any point. They go through the same queues, rules and ledger as Swarm's own.
class HostCalls {
 public:
  // `store` is the host's, and `views` come from it.
  HostCalls(const core::Services& core, Api& store, ViewSource& views, const Guard& guard,
            NodeCalls& node_calls)
      : core_(core),
        store_(store),
        guard_(guard),
        node_calls_(node_calls),
        provisioning_(core, store, views) {}

  async::Task<absl::Status> Create(Volume volume);
  // Attaches, stages and publishes it.
  async::Task<absl::Status> Mount(Volume volume);
  // Undoes that, unless a container has it.
  async::Task<absl::Status> Release(Volume volume);
  async::Task<absl::Status> Delete(Volume volume);

 private:
  async::Task<core::Answer> Send(core::Request request);
  async::Task<core::Answer> Carry(core::Operation& operation, core::Request request);
  async::Task<absl::Status> NoteHeld(std::string id, bool held) const;

  const core::Services core_;
  Api& store_;
  const Guard& guard_;
  NodeCalls& node_calls_;
  Provisioning provisioning_;
};

}  // namespace shim::swarm
