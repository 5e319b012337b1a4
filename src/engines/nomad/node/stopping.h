#pragma once

#include "engines/nomad/state/link.h"

namespace shim::nomad {

// This node's allocations that may still use a volume that Nomad has unpublished.
//
// Nomad's servers unpublish under an allocation that they have lost and, before 1.11, under one
// that is still stopping. Its container keeps its own copy of the mount.
class StoppingUsers {
 public:
  explicit StoppingUsers(Link& link) : link_(link) {}

  // Forgets each once it has ended, and then notifies `changed`.
  async::Task<> Run(async::Signal& changed);

  // Before Nomad's unpublish is sent.
  void Add(const core::Request& unpublish);
  // At the start. If the ledger has missed writes, any publish in it may have had its unpublish.
  async::Task<> AddUnrecorded();
  // By the path at which each was published.
  std::map<std::string, std::string> Volumes() const;

  // A writer that is stopping, and has the volume which is to be published.
  async::Task<absl::StatusOr<std::optional<Allocation>>> FindBeside(const core::Request& publish);

 private:
  // That allocation, unless it has ended.
  std::optional<Allocation> StillRunning(const std::vector<Allocation>& listed,
                                         const std::string& id);

  Link& link_;
  async::Signal added_;
  std::map<std::string, absl::Time> unknown_since_;  // By allocation.
};

}  // namespace shim::nomad
