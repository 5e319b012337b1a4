#include "engines/swarm/writers.h"

#include "engines/swarm/notes.h"

namespace shim::swarm {
namespace {

// The tasks that use one volume on one node, without holders.
struct Users {
  bool any = false;
  bool exclusive = false;  // One of them rules out a writer elsewhere.
  bool removed = false;    // Such a one belongs to a removed service.
};

Users UsersOn(const ClusterSnapshot& snapshot, const Volume& volume, const std::string& node_id) {
  Users users;
  for (const Use& use : snapshot.UsesOf(volume.id)) {
    if (use.task->holder || use.task->node_id != node_id) continue;
    users.any = true;
    if (!use.writes && volume.sharing != Sharing::kNone && !volume.single_node) continue;
    users.exclusive = true;
    users.removed = users.removed || snapshot.FindService(use.task->service_id) == nullptr;
  }
  return users;
}

bool AllowsOneWriter(const Volume& volume) {
  return volume.sharing == Sharing::kNone || volume.sharing == Sharing::kOneWriter;
}

// The listed nodes that may have it mounted.
std::vector<const Node*> NodesWith(const core::Ledger* ledger, const ClusterSnapshot& snapshot,
                                   const Volume& volume) {
  std::vector<const Node*> nodes;
  for (const Publication& there : volume.publications) {
    const Node* node = snapshot.FindNode(there.node_id);
    if (node == nullptr || there.phase == Phase::kDetaching || there.declined ||
        (ledger != nullptr && IsNotedDetached(*ledger, volume, node->id))) {
      continue;
    }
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

const Node* OtherWriter(const core::Ledger* ledger, const ClusterSnapshot& snapshot,
                        const Volume& volume, const std::string& node_id) {
  // A single-node volume has a stricter rule, which needs no snapshot.
  if (volume.single_node || !AllowsOneWriter(volume) ||
      !UsersOn(snapshot, volume, node_id).exclusive) {
    return nullptr;
  }
  for (const Node* node : NodesWith(ledger, snapshot, volume)) {
    const Users users = UsersOn(snapshot, volume, node->id);
    if (node->id != node_id && (users.exclusive || !users.any)) return node;
  }
  return nullptr;
}

const Node* ForgottenWriter(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                            const Volume& volume, bool until_unmounted) {
  if (volume.sharing == Sharing::kReadOnly || (!volume.single_node && !AllowsOneWriter(volume)))
    return nullptr;
  for (const Node* node : NodesWith(&ledger, snapshot, volume)) {
    if (node->up && !until_unmounted) continue;
    const Users users = UsersOn(snapshot, volume, node->id);
    // Beside a reader, a writer that Swarm has deleted leaves no trace.
    if (users.removed || !users.any || (until_unmounted && !node->ready)) return node;
  }
  return nullptr;
}

}  // namespace shim::swarm
