#pragma once

#include "core/calls/engine.h"

namespace shim::core {

// How long the engine's word that a volume is unused can be acted on.
constexpr absl::Duration kEvidenceLife = absl::Seconds(10);

// Whether evidence that was asked for at that time lasts until a detach is sent.
absl::Status CheckFresh(const Ledger& ledger, absl::Time asked);

// Where a detach is decided. PluginCaller asks here for every detach, whoever wants it, once the
// call has waited for all its queues and its node's lease, and sends it at once if the answer is
// OK.
//
// The gate first looks at this node's own mounts. It then asks the engine's rules, which fetch
// fresh evidence: see CheckDetach in each engine's evidence.h.
struct DetachGate {
  // An error says in words why the volume is kept.
  async::Task<absl::Status> Check(const Operation& operation, const Detach& detach) const;

  const Ledger& ledger;
  Plugin& plugin;
  const OperationTable& operations;
  const std::unique_ptr<Engine>& engine;
};

}  // namespace shim::core
