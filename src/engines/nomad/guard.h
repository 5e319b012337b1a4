#pragma once

#include "engines/nomad/evidence.h"

namespace shim::nomad {

// What is in the way of a detach that Nomad asks for.
struct Objection {
  std::string text;
  // The user has a claim under another registration of the same storage, so Nomad will ask again
  // for that one.
  bool shares_storage = false;
};

// Nomad's own detach passes, unless something is known to be in its way: an allocation that has not
// ended, a mount on a ready node or, if the operator wants that, a node that may only be cut off.
class Guard {
 public:
  Guard(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  // An error means that the API failed, and that the last snapshot shows no user.
  async::Task<absl::StatusOr<std::optional<Objection>>> FindUser(std::string volume_id,
                                                                 std::string node);
  // By down-node-detach, going by that state.
  absl::Status CheckNotCutOff(const VolumeState& state, const Nodes& nodes,
                              const std::string& node) const;

  // For DetachGate.
  async::Task<absl::Status> CheckDetach(const core::Operation& operation,
                                        const core::Detach& detach);

 private:
  async::Task<absl::StatusOr<std::optional<Objection>>> FindOccupant(std::string volume_id,
                                                                     std::string node);
  absl::Status CheckStillMeant(const core::Operation& operation, const core::Detach& detach);

  Link& link_;
  Watcher& watcher_;
  // When a detach that could not be checked was first refused, by volume and node.
  std::map<std::pair<std::string, std::string>, absl::Time> doubted_;
};

}  // namespace shim::nomad
