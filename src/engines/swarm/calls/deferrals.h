#pragma once

#include "core/services.h"
#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// The leader makes one controller call at a time for the whole cluster. So a slow one is told to
// try again, and Swarm is called back, by an update of the volume, when asking again is of use.
//
// A call that has reached the plugin goes on. One that still waits in a queue is dropped, so that
// nothing is ever sent for a leader that no longer asks for it.
class Deferrals {
 public:
  Deferrals(const core::Services& core, Api& api, const std::shared_ptr<const ClusterView>& seen)
      : core_(core), api_(api), view_(seen) {}

  // As core::Engine has them.
  std::optional<core::Answer> Defer(const core::Operation& operation, absl::Duration waited);
  void Ended(const core::Operation& operation);
  // Swarm has asked for it again, and is about to get its outcome.
  void Collected(const core::Request& request);

  // Any other call on a volume would discard the outcome that Swarm is about to collect. Swarm
  // asks for a volume's nodes in turn, so that could go on for ever.
  std::optional<core::Answer> Screen(const core::Request& request);

  // Makes up for a call back that has failed, or has come too early.
  void Reconcile(ReconcilePass& pass);

 private:
  struct Deferred {
    core::Request request;
    absl::Time asked;
    std::optional<absl::Time> ended;
  };

  core::Answer TryAgain(const core::Request& request);
  const Volume* RecordFor(const core::Request& request) const;
  bool MustWait(const core::Request& request) const;
  async::Task<> CallBack(core::Request request);

  const core::Services core_;
  Api& api_;
  const std::shared_ptr<const ClusterView>& view_;
  std::map<std::string, Deferred> deferred_;  // By method, volume and node.
  absl::Time last_ended_ = absl::InfinitePast();
};

}  // namespace shim::swarm
