#pragma once

#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/pass.h"

// Swarm places a task with a named volume as if it had none. So the leader gives each such task's
// node a holder, which asks Swarm for the cluster volume of that name. The scheduler, the grants
// and a failover then treat the holder as any other user, and the node lends the volume to a
// container only while a holder of the right kind runs there.
namespace shim::swarm {

NamedHolder HolderFor(const Volume& volume, const NamedUse& use);
bool Runs(const ClusterView& view, const NamedHolder& holder);

// A writer's holder can end before its writer does. Where the next writer's node may have the
// volume already, the leader therefore also names the task that may write.
inline bool NeedsWritersName(Sharing sharing, bool single_node) {
  return sharing == Sharing::kOneWriter && !single_node;
}

// A user that runs and is to go on, and that leaves no room for the task. The clash has that user
// as the earlier one.
std::optional<Occupancy::Clash> RivalOf(const ClusterView& view, const Volume& volume,
                                        const Task& task);

// The one node on which the task can get the volume, or an empty text if it is not bound to any.
std::string BoundNode(const ClusterView& view, const Volume& volume, const Task& task);
// By its topology and by that.
Reach ReachOf(const ClusterView& view, const Volume& volume, const Task& task,
              const std::string& node_id);

void ReconcileNamedHolders(ReconcilePass& pass);

}  // namespace shim::swarm
