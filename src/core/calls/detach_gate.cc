#include "core/calls/detach_gate.h"

#include "core/ports/plugin.h"

namespace shim::core {
namespace {

// The engine knows of the publishes on its own nodes, so its word stands against them. It does not
// know of an unstage that the shim still has to send.
absl::Status CheckMounts(const Volume* volume, Detach::Asker asker) {
  if (volume == nullptr || LevelOf(*volume) < Level::kStaged) return absl::OkStatus();
  if (asker != Detach::Asker::kEngine)
    return absl::FailedPreconditionError("it is still mounted on this node");
  if (!OwesUnstage(volume)) return absl::OkStatus();
  return absl::UnavailableError("not detached before the unstage that it is owed here succeeds");
}

}  // namespace

absl::Status CheckFresh(const Ledger& ledger, absl::Time asked) {
  // The intent has yet to be written.
  if (ledger.Now() + Ledger::kPatience - asked <= kEvidenceLife) return absl::OkStatus();
  return absl::DeadlineExceededError(
      "the engine took so long to answer that its word is out of date");
}

async::Task<absl::Status> DetachGate::Check(const Operation& operation,
                                            const Detach& detach) const {
  // The operation keeps all other calls away from the volume, so its mounts cannot change
  // meanwhile.
  const absl::Status mounts = CheckMounts(ledger.Find(detach.volume_id), detach.asker);
  if (!mounts.ok()) {
    const absl::StatusOr<std::string> here = co_await plugin.NodeId();
    if (!here.ok() || detach.node_id.empty() || *here == detach.node_id) co_return mounts;
  }

  const absl::Time asked = ledger.Now();
  const absl::Status evidence = co_await engine->CheckDetach(operation, detach);
  if (!evidence.ok() || detach.asker == Detach::Asker::kEngine) co_return evidence;
  if (const absl::Status fresh = CheckFresh(ledger, asked); !fresh.ok()) co_return fresh;
  if (operations.stopping && operation.origin == Origin::kShim)
    co_return absl::AbortedError("the shim is stopping");
  co_return absl::OkStatus();
}

}  // namespace shim::core
