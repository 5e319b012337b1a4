#include "engines/swarm/sharing/admission.h"

#include <algorithm>
#include <tuple>

namespace shim::swarm {
namespace {

// The users of one volume on one node.
struct Party {
  std::string node_id;
  int users = 0;
  int writers = 0;
  bool uncounted = false;  // One of them is global.
  bool reserves = false;
  bool counted_writer = false;
  bool running = false;
  bool held = false;
  bool attached = false;
  bool published = false;  // Swarm's record names the node.

  // They have the volume, or will get it without another holder.
  bool IsInside() const { return reserves || running || held; }
};

// Those that are inside come first, then those that Swarm has got furthest with.
std::vector<Party> PartiesOf(const ClusterView& view, const Volume& volume,
                             const std::set<Holder>& held) {
  std::map<std::string, Party> by_node;
  for (const Use& use : view.UsesOf(volume.id)) {
    const Task& task = *use.task;
    if (task.holder) continue;
    Party& party = by_node[task.node_id];
    party.node_id = task.node_id;
    party.users += 1;
    party.writers += use.writes ? 1 : 0;
    party.uncounted = party.uncounted || !use.reserves;
    party.reserves = party.reserves || use.reserves;
    party.counted_writer = party.counted_writer || (use.reserves && use.writes);
    party.running = party.running || task.progress == Progress::kRunning;
    party.held =
        held.contains({volume.id, task.node_id}) || held.contains({volume.id, task.node_id, true});
    const Publication* there = volume.On(task.node_id);
    party.published = there != nullptr;
    party.attached = there != nullptr && there->phase != Phase::kAttaching && !there->declined;
  }
  std::vector<Party> parties;
  parties.reserve(by_node.size());
  for (auto& [node_id, party] : by_node) parties.push_back(std::move(party));
  const auto rank = [&volume](const Party& party) {
    // A stranded reader lets no writer in, so it gives the one on its node no claim.
    const bool stranded_reader = volume.sharing == Sharing::kOneWriter && !volume.single_node &&
                                 !party.counted_writer && !party.published;
    return std::tuple(party.reserves && !stranded_reader, party.held, party.running,
                      party.attached);
  };
  std::ranges::stable_sort(parties, std::greater(), rank);
  return parties;
}

std::string Objection(const ClusterView& view, const Volume& volume, const Party& party,
                      const Party& inside) {
  const Node* node = view.FindNode(party.node_id);
  if (node == nullptr || node->csi_id.empty()) return "that node does not run the plugin";
  if (const Reach reach = view.ReachOf(volume, party.node_id); reach != Reach::kYes) {
    return reach == Reach::kNo ? "that node cannot reach the volume"
                               : "that node has yet to say where it is";
  }
  if (volume.single_node && inside.users > 0) return "the volume's scope allows only one node";
  if (volume.sharing == Sharing::kNone && inside.users + party.users > 1) {
    return "sharing \"none\" allows only one task";
  }
  if (volume.sharing == Sharing::kOneWriter && party.writers > 0 &&
      inside.writers + party.writers > 1) {
    return "sharing \"onewriter\" allows only one writer";
  }
  return "";
}

// Swarm admits any number of global writers to the nodes that holders keep the volume on, unless
// the writer's place is taken. So a holder takes it, and gives way to a writer that comes alone.
bool NeedsWriterHolder(const ClusterView& view, const Volume& volume, const Party& inside) {
  if (volume.sharing != Sharing::kOneWriter || inside.counted_writer) return false;
  if (inside.writers > 0) return true;
  int uncounted = 0;
  bool counted = false;
  for (const Use& use : view.WaitingFor(volume)) {
    if (!use.writes) continue;
    uncounted += use.reserves ? 0 : 1;
    counted = counted || use.reserves;
  }
  return uncounted + (counted ? 1 : 0) != 1;
}

}  // namespace

Admission Admit(const ClusterView& view, const Volume& volume, const std::set<Holder>& held,
                const std::set<std::string>& stranded) {
  Admission admission;
  Party inside;
  std::string place;  // Of the writer's holder.
  std::pair<bool, bool> best_claim;
  for (const Party& party : PartiesOf(view, volume, held)) {
    std::string objection = Objection(view, volume, party, inside);
    if (objection.empty() || party.IsInside()) {
      inside.users += party.users;
      inside.writers += party.writers;
      inside.counted_writer = inside.counted_writer || party.counted_writer;
    }
    if (!party.uncounted && !stranded.contains(party.node_id)) continue;
    // There is no room for a holder. The volume is drained instead.
    if (objection.empty() && volume.sharing == Sharing::kNone && party.reserves) continue;
    // A holder is never taken from under a task.
    const Holder holder = {volume.id, party.node_id};
    if (!objection.empty() && !(party.running && party.held)) {
      if (!party.running) admission.refused[party.node_id] = objection;
      continue;
    }
    // A global writer is let in by the writer's holder alone, of which Swarm admits only one.
    const bool writes = party.writers > 0 && !party.counted_writer;
    if (volume.sharing != Sharing::kOneWriter || !writes || party.running ||
        held.contains(holder)) {
      admission.holders.insert(holder);
    }
    // It moves only to get to a writer, because another may take the place meanwhile.
    const std::pair claim(writes, held.contains({volume.id, party.node_id, true}));
    if (party.uncounted && (place.empty() || claim > best_claim)) {
      place = party.node_id;
      best_claim = claim;
    }
  }
  if (!place.empty() && NeedsWriterHolder(view, volume, inside)) {
    admission.holders.insert({volume.id, place, true});
  }
  return admission;
}

}  // namespace shim::swarm
