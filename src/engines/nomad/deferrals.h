#pragma once

#include "engines/nomad/watcher.h"

namespace shim::nomad {

// From 1.6.1, Nomad makes one controller call at a time for a plugin. While another claim waits for
// that turn, a slow attach is told to try again and goes on in the background.
//
// An allocation cannot be called back, and it doubles its pause after each refusal. So an attach
// keeps its place in the queue, and nothing is refused once all the attaches have arrived.
class Deferrals {
 public:
  Deferrals(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  // As core::Engine has them.
  std::optional<core::Answer> Defer(core::Operation& operation, absl::Duration waited);
  void Ended(const core::Operation& operation);
  async::Task<bool> MayReplay(core::Request attach);

  // Gives up the attaches whose allocation has gone, or all of them, unless they were sent.
  void Review(bool give_up_all = false);

 private:
  using Pair = std::pair<std::string, std::string>;  // The CSI IDs of a volume and a node.
  struct Deferred {
    std::string allocation;
    std::optional<absl::Time> ended;
  };

  bool IsAnotherKeptWaiting(const Pair& own) const;

  Link& link_;
  Watcher& watcher_;
  std::map<Pair, Deferred> deferred_;
  bool closed_ = false;
};

}  // namespace shim::nomad
