#include "engines/swarm/sharing/writers.h"

#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// The tasks that use one volume on one node, without holders.
struct Users {
  bool any = false;
  bool running = false;
  bool exclusive = false;  // One of them rules out a writer elsewhere.
  bool removed = false;    // Such a one belongs to a removed service.
};

Users UsersOn(const ClusterView& view, const Volume& volume, const std::string& node_id) {
  Users users;
  for (const Use& use : view.UsesOf(volume.id)) {
    if (use.task->holder || use.task->node_id != node_id) continue;
    users.any = true;
    users.running = users.running || use.task->progress == Progress::kRunning;
    if (!use.writes && volume.sharing != Sharing::kNone && !volume.single_node) continue;
    users.exclusive = true;
    users.removed = users.removed || view.FindService(use.task->service_id) == nullptr;
  }
  return users;
}

bool AllowsOneWriter(const Volume& volume) {
  return volume.sharing == Sharing::kNone || volume.sharing == Sharing::kOneWriter;
}

bool TakesOnlyPlace(const Volume& volume, const Use& use) {
  return !use.task->holder && AllowsOneWriter(volume) &&
         (use.writes || volume.sharing == Sharing::kNone);
}

// A task on a node that is down reads "running" for a day.
bool Runs(const ClusterView& view, const Use& use) {
  const Node* node = view.FindNode(use.task->node_id);
  return !use.task->holder && use.task->progress == Progress::kRunning && node != nullptr &&
         node->up;
}

// The listed nodes that may have it mounted.
std::vector<const Node*> NodesWith(const core::Ledger* ledger, const ClusterView& view,
                                   const Volume& volume) {
  std::vector<const Node*> nodes;
  for (const Publication& there : volume.publications) {
    const Node* node = view.FindNode(there.node_id);
    if (node == nullptr || there.phase == Phase::kDetaching || there.declined ||
        (ledger != nullptr && IsNotedDetached(*ledger, volume, node->id))) {
      continue;
    }
    // That node refuses to mount it.
    if (volume.NeedsPermit(there) && view.ReachOf(volume, node->id) == Reach::kNo) continue;
    // Swarm writes an attach's success to its record only after the volume's other calls.
    const core::Step* attach =
        ledger == nullptr ? nullptr
                          : ledger->Find(volume.csi_id, core::Level::kAttached, node->csi_id);
    if (there.phase != Phase::kAttaching ||
        (attach != nullptr && !attach->uncertain() && !attach->hearsay)) {
      nodes.push_back(node);
    }
  }
  return nodes;
}

}  // namespace

bool IsCrowded(const ClusterView& view, const Volume& volume, const std::string& node_id) {
  std::set<const Task*> tasks;
  for (const Use& use : view.UsesOf(volume.id)) {
    if (use.task->node_id == node_id && use.task->wanted && TakesOnlyPlace(volume, use))
      tasks.insert(use.task);
  }
  return tasks.size() > 1;
}

const Node* Rival(const core::Ledger* ledger, const ClusterView& view, const Volume& volume,
                  const std::string& node_id) {
  const Users own = UsersOn(view, volume, node_id);
  if (!volume.single_node && (!AllowsOneWriter(volume) || (own.any && !own.exclusive)))
    return nullptr;
  const Publication* here = volume.On(node_id);
  for (const Node* node : NodesWith(ledger, view, volume)) {
    const Users users = UsersOn(view, volume, node->id);
    const Publication* there = volume.On(node->id);
    // Of two nodes that wait for a permit, the one that Swarm's record names first has it.
    const bool behind = here != nullptr && here < there && volume.NeedsPermit(*here) &&
                        volume.NeedsPermit(*there) && !users.running;
    if (there != here && !behind && (users.exclusive || !users.any)) return node;
  }
  return nullptr;
}

std::vector<const Task*> ExcessUsers(const ClusterView& view, const Volume& volume) {
  std::vector<const Task*> tasks;
  for (const Use& one : view.UsesOf(volume.id)) {
    const auto excludes = [&](const Use& other) {
      return other.task != one.task && Runs(view, other) &&
             ((TakesOnlyPlace(volume, one) && TakesOnlyPlace(volume, other)) ||
              (volume.single_node && other.task->node_id != one.task->node_id));
    };
    if ((volume.single_node || AllowsOneWriter(volume)) && Runs(view, one) &&
        std::ranges::any_of(view.UsesOf(volume.id), excludes)) {
      tasks.push_back(one.task);
    }
  }
  return tasks;
}

const Node* ForgottenWriter(const core::Ledger& ledger, const ClusterView& view,
                            const Volume& volume, bool until_unmounted) {
  if (volume.sharing == Sharing::kReadOnly || (!volume.single_node && !AllowsOneWriter(volume)))
    return nullptr;
  for (const Node* node : NodesWith(&ledger, view, volume)) {
    if (node->up && !until_unmounted) continue;
    const Users users = UsersOn(view, volume, node->id);
    // Beside a reader, a writer that Swarm has deleted leaves no trace.
    if (users.removed || !users.any || (until_unmounted && !node->ready)) return node;
  }
  return nullptr;
}

}  // namespace shim::swarm
