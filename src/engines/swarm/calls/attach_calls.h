#pragma once

#include "engines/swarm/watcher.h"

namespace shim::swarm {

// Swarm's attaches and detaches. An attach that the occupancy table allows is answered with a
// grant.
//
// Neither call waits in the shim for its next try. Swarm handles one volume at a time, and then
// writes the whole record back as it was before the call: a node's report that it has let go, made
// meanwhile, is lost.
class AttachCalls {
 public:
  // Without a `watcher`, only the ledger keeps a single-node volume on one node.
  AttachCalls(const core::Services& core, Watcher* watcher) : core_(core), watcher_(watcher) {}

  async::Task<core::Answer> Attach(core::Operation& operation, core::Request request) const;
  async::Task<core::Answer> Detach(core::Operation& operation, core::Request request) const;

 private:
  // Gives the answer to an attach that must not reach the plugin.
  async::Task<std::optional<core::Answer>> Screen(const core::Request& attach,
                                                  Attachment before) const;
  // Whether the attach can be judged only on a view that has its task.
  async::Task<bool> NeedsTasks(const core::Request& attach) const;
  async::Task<> AwaitHolder(const core::Request& attach) const;
  std::optional<core::Reason> Object(const core::Request& attach) const;
  // Swarm attaches for a global task without regard to the sharing mode, and takes the volume back
  // a moment later, in which the task could start. A refusal would stay pending, and the next
  // leader would skip it. So the shim answers OK, without a grant.
  std::optional<core::Answer> Decline(const core::Request& attach) const;
  bool MayGrant(const core::Request& attach, AttachState before) const;
  std::string OtherNodeHolding(const core::Request& attach) const;
  std::optional<core::Answer> Pause(const core::Request& request) const;
  async::Task<core::Answer> DetachNameless(core::Request request) const;

  const ClusterView* view() const { return watcher_ == nullptr ? nullptr : watcher_->view().get(); }
  void Apply(const core::Request& call, AttachEvent event) const {
    watcher_->state().attachments.Apply({call.volume_id, call.node_id}, event);
  }

  const core::Services core_;
  Watcher* const watcher_;
};

}  // namespace shim::swarm
