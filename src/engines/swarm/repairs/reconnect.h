#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// Swarm's agent is told of a volume only when its mark changes. When it connects anew, it is told
// of all its volumes, and repeats their calls at once. It does that within 20 s of any change in
// the node's description, so the shim changes a number there that Swarm does not use.
//
// That gets a lost report of an unmount sent again, mounts a lost mount again, and ends a pause of
// up to ten minutes after a call that failed. It also has the node marked as ready: if its
// heartbeat expires just as it connects, Swarm calls it down for as long as that connection lasts.
class Reconnect {
 public:
  explicit Reconnect(const core::Services& core) : core_(core) {}

  // For each of Swarm's calls to the node.
  void Saw(const core::Request& request, const core::Answer& answer);
  // After each poll. A worker that has no task at all may be drained, and then gets no query.
  void Reconcile(const Requests& requests, bool may_be_drained);
  // On a manager, for each view. A worker cannot tell.
  void SawOwnNode(bool up);
  // Whether polls have to go on for it.
  bool IsPending() const { return pending_ || !failed_.empty() || down_since_; }
  // The CSI IDs whose unmount the agent has repeated after it reconnected, and has had time to
  // report. It sends one report at a time and without a deadline, so one to a dead leader stops
  // all.
  std::set<std::string> RepeatedUnmounts() const;

 private:
  struct Failure {
    absl::Time time;
    bool refused = false;  // By the shim.
  };

  std::string FindCause(const Requests& requests, bool may_be_drained) const;

  const core::Services core_;
  // These go back to the last time that it reconnected.
  std::optional<absl::Time> released_;
  std::map<std::string, Failure> failed_;  // By CSI ID.
  std::optional<absl::Time> down_since_;
  // By CSI ID, for the unmounts that it has reconnected for: when each was first repeated.
  std::map<std::string, absl::Time> repeated_;
  bool pending_ = false;
  absl::Time not_before_ = absl::InfinitePast();
  absl::Duration pause_;
};

// On the leader: asks each node whose report of an unmount is overdue.
void FindUnreported(ReconcilePass& pass);

}  // namespace shim::swarm
