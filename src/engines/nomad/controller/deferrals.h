#pragma once

#include "engines/nomad/watcher.h"

namespace shim::nomad {

// From 1.6.1, Nomad makes one controller call at a time for a plugin. While another claim waits for
// that turn, a slow attach or detach is told to try again and goes on in the background.
//
// An allocation cannot be called back, and it doubles its pause after each refusal. So an attach
// keeps its place in the queue, and nothing is refused once all the attaches have arrived.
//
// From 1.11, Nomad repeats a refused detach every second. So one that has not reached the plugin is
// dropped, and can never follow an attach that Nomad has sent through another controller.
class Deferrals {
 public:
  Deferrals(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  // As core::Engine has them.
  std::optional<core::Answer> Defer(core::Operation& operation, absl::Duration waited);
  void Ended(const core::Operation& operation);
  async::Task<bool> MayReplay(core::Request request);

  // Gives up the attaches whose allocation has gone, or all of them, unless they were sent.
  void Review(bool give_up_all = false);

 private:
  using Pair = std::pair<std::string, std::string>;  // The CSI IDs of a volume and a node.
  struct Deferred {
    std::set<std::string> allocations;  // Whose claims it is for.
    std::optional<absl::Time> ended;
  };

  // While a volume's claim outlasts its allocation, Nomad refuses the next one's.
  struct Refusals {
    absl::Time first;
    absl::Time last;

    // About how long that allocation now pauses after another refusal.
    absl::Duration pause() const { return last - first; }
  };

  void NoteRefusals();
  std::optional<core::Answer> DeferAttach(core::Operation& operation, const Pair& own);
  std::optional<core::Answer> DeferDetach(const core::Operation& operation, const Pair& own);
  bool IsAnotherKeptWaiting(const Pair& own) const;
  bool HasExpired(const Deferred& deferred) const;

  Link& link_;
  Watcher& watcher_;
  std::map<Pair, Deferred> attaches_;
  std::map<Pair, Deferred> detaches_;
  std::map<std::string, Refusals> refusals_;  // By volume.
  bool closed_ = false;
};

}  // namespace shim::nomad
