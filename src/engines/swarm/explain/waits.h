#pragma once

#include <absl/status/statusor.h>

#include <functional>

#include "core/reconcile/stamps.h"
#include "engines/swarm/state/pass.h"
#include "engines/swarm/state/view.h"

namespace shim::swarm {

// What a node's shim says of its calls, or in words why that is not known.
using AskNode = std::function<absl::StatusOr<const NodeAnswer*>(const Node&)>;

inline bool IsUncreated(const Volume& volume) {
  return volume.ours && volume.csi_id.empty() && !IsSentinel(volume.name);
}

// Finds every task that has not started and asks for one of this plugin's volumes, and then what is
// in its way. A task with nothing in its way is listed too.
class WaitingTasks {
 public:
  explicit WaitingTasks(const core::Ledger& ledger) : ledger_(ledger), stamps_(ledger) {}

  // For each view. It has those nodes asked whose calls a task waits for.
  void Reconcile(ReconcilePass& pass, const AskNode& ask);
  std::optional<absl::Time> SinceOf(const Task& task) const { return stamps_.Find(task.id); }

  // Also lists each volume that is not created yet. The longest wait comes first. `ask` is called
  // for the nodes whose calls matter.
  std::vector<core::Wait> List(const ClusterView& view, absl::Time now, const AskNode& ask) const;

 private:
  // A replica of a service, or a global service on a node: the service, the slot and the node.
  using Slot = std::tuple<std::string, int64_t, std::string>;

  struct Rejection {
    absl::Time since;
    std::string message;
  };

  struct SlotTasks {
    const Task* newest = nullptr;
    const Task* before = nullptr;
  };

  void Note(const ClusterView& view);
  static std::map<Slot, SlotTasks> WaitingSlots(const ClusterView& view);

  const core::Ledger& ledger_;
  core::Stamps stamps_;
  // Swarm replaces a rejected task within seconds, and soon forgets it.
  std::map<Slot, Rejection> rejections_;
};

}  // namespace shim::swarm
