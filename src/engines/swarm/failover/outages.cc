#include "engines/swarm/failover/outages.h"

#include "core/failover/history.h"
#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// The operator has neither paused nor drained it.
bool IsOffered(const ClusterView& view, const Volume& volume) {
  const Saved* saved = view.SavedOf(volume);
  return (saved == nullptr ? volume.availability : saved->availability) == Availability::kActive;
}

bool IsAwaited(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
               const Node& node) {
  const core::Failover* open = view.FindFailover(volume.csi_id, node.id);
  if (open != nullptr && open->under_way()) return true;  // No task gets it meanwhile.
  return IsOffered(view, volume) && Occupancy(view, ledger, volume).KeepsTaskWaiting(node.id);
}

bool CanReach(const ClusterView& view, const Volume& volume, const Node& node) {
  return !node.csi_id.empty() && view.ReachOf(volume, node.id) == Reach::kYes;
}

}  // namespace

std::vector<const Node*> AwayNodesOf(const ClusterView& view, const Volume& volume) {
  std::vector<const Node*> nodes;
  const auto add = [&](const std::string& id) {
    const Node* node = view.FindNode(id);
    if (node != nullptr && !node->up && !view.IsFenced(volume.id, id) &&
        std::ranges::count(nodes, node) == 0) {
      nodes.push_back(node);
    }
  };
  for (const Publication& mark : volume.publications) {
    if (mark.phase == Phase::kInUse || mark.phase == Phase::kUnmounting) add(mark.node_id);
  }
  for (const Use& use : view.UsesOf(volume.id)) add(use.task->node_id);
  for (const core::Failover& one : *view.cluster.failovers) {
    if (one.volume_id == volume.csi_id && one.under_way()) add(one.node_id);
  }
  return nodes;
}

bool IsBetterLeft(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                  const Node& node) {
  const auto is_live = [&](const Use& use) { return view.IsUp(use.task->node_id); };
  return std::ranges::any_of(view.UsesOf(volume.id), is_live) &&
         !IsAwaited(view, ledger, volume, node);
}

core::Prospect ProspectOf(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                          const Node& node) {
  const std::string csi_node = CsiIdOf(ledger, view, node.id);
  // A detach that names no node would take the volume from every node.
  const bool can_detach = view.plugin_attaches() && !csi_node.empty();
  core::Outage outage = {.node_name = node.name,
                         .down_for = view.DownFor(node),
                         .awaited = IsAwaited(view, ledger, volume, node),
                         .own_proof = core::OwnProof(view.policy, can_detach, volume.single_node)};
  int other_managers = 0;
  for (const Node& other : *view.cluster.nodes) {
    const bool ready = other.up && other.ready;
    ++outage.nodes;
    outage.nodes_away += ready ? 0 : 1;
    outage.rejoined |= other.up && can_detach && other.csi_id == csi_node;
    outage.has_namesake |= other.up && other.name == node.name;
    other_managers += other.up && other.manager ? 1 : 0;
    outage.reachable |= ready && other.active && CanReach(view, volume, other);
  }
  // Swarm calls a manager down when its agent hangs, even while it takes part in Raft.
  outage.needed = node.leader || (node.manager && 2 * other_managers <= view.managers());
  const core::Failover* open = view.FindFailover(volume.csi_id, node.id);
  if (!IsBetterLeft(view, ledger, volume, node)) {
    outage.trusts_time_after = view.policy.node_gone_after;
  } else if (open != nullptr && open->state == core::Failover::State::kAsked) {
    open = nullptr;
  }
  return core::ProspectOf(view.policy, outage, open, node.version);
}

core::Failover FailoverOf(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                          const Node& node, core::Proof proof) {
  const core::Failover* open = view.FindFailover(volume.csi_id, node.id);
  const absl::Duration down_for = view.DownFor(node).value_or(absl::ZeroDuration());
  const core::Failover fresh = {
      volume.csi_id, volume.name,  node.id, CsiIdOf(ledger, view, node.id),
      node.name,     node.version, proof,   ledger.WallClock() - down_for,
      volume.id};
  return open == nullptr ? fresh : open->Renewed(fresh);
}

bool IsBoundTo(const ClusterView& view, const Volume& volume, const std::string& node_id) {
  const Publication* mark = volume.On(node_id);
  const auto is_there = [&](const Use& use) { return use.task->node_id == node_id; };
  return (mark != nullptr && mark->phase == Phase::kInUse) ||
         std::ranges::any_of(view.UsesOf(volume.id), is_there) ||
         (view.IsFenced(volume.id, node_id) && view.HasFencedUser(volume));
}

void DescribeFailovers(const ClusterView& view, const core::Ledger& ledger, core::Report& report) {
  std::vector<core::ExclusiveVolume> volumes;
  for (const Volume* volume : view.volumes()) {
    if (LimitOn(*volume, Demand::Of(true), Demand::Of(true), true).empty()) continue;
    const auto may_reach = [&](const Node& node) {
      return view.ReachOf(*volume, node.id) != Reach::kNo;
    };
    const bool local =
        !volume->topology.empty() && std::ranges::count_if(*view.cluster.nodes, may_reach) < 2;
    volumes.push_back({volume->name, volume->single_node, local});
  }
  core::DescribeReadiness(view.policy, view.plugin_attaches(), volumes, report);
  core::DescribeFailovers(*view.cluster.failovers, ledger.WallClock(), report);
}

}  // namespace shim::swarm
