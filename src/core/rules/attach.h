#pragma once

#include "core/steward.h"

namespace shim::core {

// How long the engine's word that a volume is unused can be acted on.
constexpr absl::Duration kEvidenceLife = absl::Seconds(10);

// The engine's detach.
async::Task<Answer> Detach(Steward& steward, Operation& operation, Request request);

// The shim's own detach, in a turn of its own, on evidence that was asked for at `asked`. It is
// not sent if that has grown old, or a call about that node has ended since.
async::Task<Answer> DetachUnused(Steward& steward, std::string volume_id, std::string node_id,
                                 absl::Time asked, Why why);

// Detaches again wherever an attach that was lost may have landed after its detach.
async::Task<> RepeatDetaches(Steward& steward, std::string volume_id);

}  // namespace shim::core
