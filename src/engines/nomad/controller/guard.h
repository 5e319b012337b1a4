#pragma once

#include "engines/nomad/controller/evidence.h"

namespace shim::nomad {

// What is in the way of a detach that Nomad asks for.
struct Objection {
  std::string text;
  // The user has a claim under another registration of the same storage, so Nomad will ask again
  // for that one.
  bool shares_storage = false;
};

// An allocation that holds a claim on that node, which is ready, and has not ended.
std::optional<Objection> FindOccupant(const VolumeState& state, const Nodes& nodes,
                                      const std::string& node);

// Nomad's own detach passes once the API shows that nothing is in its way: no allocation that has
// not ended, no mount on a ready node and, by down-node-detach, no node that may only be cut off.
class Guard {
 public:
  Guard(Link& link, Watcher& watcher) : link_(link), watcher_(watcher) {}

  async::Task<absl::StatusOr<std::optional<Objection>>> FindUser(
      const absl::StatusOr<VolumeEvidence>& evidence, std::string node);
  // By down-node-detach, going by that state.
  absl::Status CheckNotCutOff(const VolumeState& state, const Nodes& nodes,
                              const std::string& node) const;

  // For DetachGate.
  async::Task<absl::Status> CheckDetach(const core::Detach& detach);

 private:
  Link& link_;
  Watcher& watcher_;
};

}  // namespace shim::nomad
