#pragma once

#include "core/ledger/ledger.h"
#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// What keeps one volume from a task, as far as the view of the cluster shows it.
struct Obstacle {
  std::string volume;  // Its name.
  std::string cause;
  std::string text;
  std::string remedy;

  // If it is a call to the plugin: which one, and whose shim sees it.
  const Volume* record = nullptr;
  std::vector<core::Method> methods;
  const Node* caller = nullptr;
  const Node* target = nullptr;  // Of an attach.
  int queued_beside = 0;         // Other volumes whose attach or detach is for the same node.
};

// For a volume that has no CSI ID.
Obstacle NotCreated(const ClusterView& view, const Volume& volume);
Obstacle NotFinished(const Volume& volume);
Obstacle InUse(const ClusterView& view, const Volume& volume, const Task& task,
               const Occupancy::Clash& clash);
// For a task whose node is outside the volume's topology, or has not said where it is.
Obstacle OutOfReach(const ClusterView& view, const Volume& volume, const Task& task);
Obstacle NotLocated(const ClusterView& view, const Volume& volume, const Task& task);

// `candidates` are the volumes that the mount names: one, a group's, or none.
std::optional<Obstacle> FindObstacle(const ClusterView& view, const core::Ledger& ledger,
                                     const Task& task, const Mount& mount,
                                     const std::vector<const Volume*>& candidates);

}  // namespace shim::swarm
