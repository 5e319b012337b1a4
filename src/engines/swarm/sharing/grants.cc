#include "engines/swarm/sharing/grants.h"

#include "engines/swarm/sharing/writers.h"

namespace shim::swarm {
namespace {

// The leader cannot see whether a node has let an attach go, and that is rare.
constexpr absl::Duration kUnusualWait = absl::Seconds(5);

}  // namespace

void GrantPermits(ReconcilePass& pass, RequestsByNode& requests) {
  const ClusterView& view = pass.view;
  if (!view.leads()) return;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& there : volume->publications) {
      const auto waits = [&](const Use& use) {
        return use.task->node_id == there.node_id && use.task->progress == Progress::kAssigned;
      };
      if (there.declined || there.phase != Phase::kInUse ||
          std::ranges::none_of(view.UsesOf(volume->id), waits) ||
          view.ReachOf(*volume, there.node_id) != Reach::kYes ||
          IsCrowded(view, *volume, there.node_id) ||
          Rival(&pass.ledger, view, *volume, there.node_id) != nullptr) {
        continue;
      }
      // One list that leaves a task or a node out must not let this one in.
      const bool needed = volume->NeedsPermit(there);
      if (pass.Lasted("permit " + volume->id + " " + there.node_id,
                      needed ? kSettled : kUnusualWait))
        requests[there.node_id].permits.insert(volume->id);
      if (needed) pass.Expect();
    }
  }
}

}  // namespace shim::swarm
