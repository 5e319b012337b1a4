#pragma once

#include "engines/nomad/state/link.h"

namespace shim::nomad {

// The volume at each of Nomad's target paths.
std::map<std::string, std::string> PublishesIn(const core::Ledger& ledger);

// This node's allocations that have had a volume, and may still use it. Each counts until the
// ledger has no publish for it and Nomad says that it has ended.
//
// Nomad's servers unpublish under an allocation that they have lost and, before 1.11, under one
// that is still stopping. Its container keeps its own copy of the mount.
class MountUsers {
 public:
  explicit MountUsers(Link& link) : link_(link) {}

  // Forgets each once it has ended, and then notifies `changed`.
  async::Task<> Run(async::Signal& changed);
  // Before anything else. A reboot has ended them all, although Nomad may call one running for
  // long: it tries without end to send a kill_signal to a container that has exited.
  void NoteBoot(const std::string& boot_id);
  // That allocation is about to have a volume anew.
  void Renew(const std::string& path);

  // Makes one outlast its publish in the ledger.
  void Keep(const std::string& volume_id, const std::string& path);
  // A publish may have gone.
  void Review();
  // The volume, by the path at which each was published.
  std::map<std::string, std::string> All() const;

  // A writer that is stopping, and has the volume which is to be published.
  async::Task<absl::StatusOr<std::optional<Allocation>>> FindBeside(const core::Request& publish);

 private:
  // That allocation, unless it has ended.
  std::optional<Allocation> StillRunning(const std::vector<Allocation>& listed,
                                         const std::string& id);

  Link& link_;
  async::Signal review_;
  absl::Duration pause_;
  std::map<std::string, absl::Time> unknown_since_;  // By allocation.
};

}  // namespace shim::nomad
