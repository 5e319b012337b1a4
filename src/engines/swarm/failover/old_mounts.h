#pragma once

#include "engines/swarm/calls/node_calls.h"

namespace shim::swarm {

// The side of a node that is back. Swarm sends it no unpublish for a record that was replaced, so
// the leader names those records. The node kills their containers, unmounts them without writing,
// and says so in its answer.
class OldMounts {
 public:
  OldMounts(const core::Services& core, const Guard& guard, NodeCalls& calls)
      : core_(core), guard_(guard), calls_(calls) {}

  void Reconcile(const Requests& requests);

 private:
  async::Task<> Drop(std::string record, std::string csi_id);
  async::Task<absl::Status> KillUsers(std::string record, std::string csi_id) const;
  std::set<std::string> PathsOf(const std::string& record, const std::string& csi_id) const;

  const core::Services core_;
  const Guard& guard_;
  NodeCalls& calls_;
  std::set<std::string> dropping_;
  std::set<std::string> shut_down_;
};

}  // namespace shim::swarm
