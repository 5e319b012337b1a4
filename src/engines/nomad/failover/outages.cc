#include "engines/nomad/failover/outages.h"

#include <absl/strings/match.h>

namespace shim::nomad {
namespace {

// Until then, Waiters may not have seen the allocation that replaces a lost one.
constexpr absl::Duration kTimeToSeeWaiters = absl::Seconds(8);
constexpr absl::Duration kLead = absl::Seconds(10);

const Mount* MountOf(const VolumeState& state, const Node& node) {
  const auto found = std::ranges::find(state.mounts, node.id, &Mount::node_id);
  return found == state.mounts.end() || found->fenced ? nullptr : &*found;
}

bool HasClaim(const VolumeState& state, const std::string& node_id) {
  return std::ranges::any_of(state.registrations, [&](const Volume& volume) {
    return std::ranges::count(volume.claims, node_id, &Allocation::node_id) > 0;
  });
}

// Under `disconnect { replace = false }`, Nomad lets the allocation run on when its node is back.
bool KeepsAllocation(const VolumeState& state, const Node& node) {
  return std::ranges::any_of(state.registrations, [&](const Volume& volume) {
    return std::ranges::any_of(volume.claims, [&](const Allocation& claim) {
      return claim.node_id == node.id && !claim.ended && !claim.told_to_stop;
    });
  });
}

std::string CsiIdOf(const VolumeState& state, const Node& node) {
  const auto attached = std::ranges::find(state.attachments, node.id, &Attachment::node_id);
  return attached == state.attachments.end() ? node.csi_id : attached->node;
}

bool IsSingleNode(const VolumeState& state) {
  return !state.registrations.empty() &&
         std::ranges::all_of(state.registrations, &Volume::single_node);
}

// A reader keeps nobody from a volume that several nodes can have.
bool IsInTheWay(const VolumeState& state, const Node& node) {
  const Mount* mount = MountOf(state, node);
  return IsSingleNode(state) || (std::ranges::any_of(state.registrations, &Volume::one_writer) &&
                                 (mount == nullptr || !mount->read_only));
}

}  // namespace

std::vector<const Node*> Outages::AwayNodesOf(const VolumeState& state) const {
  std::vector<const Node*> away;
  if (state.attachments.empty() && state.mounts.empty() &&
      std::ranges::none_of(state.registrations, &Volume::claimed)) {
    return away;
  }
  for (const auto& [id, node] : watcher_.view()->nodes) {
    // The claim of a collected allocation names no node, so it may be left from that attachment.
    const auto is_there = [&](const Attachment& one) {
      return one.node_id == id && (!one.released || HasClaim(state, ""));
    };
    if (node.status != Node::Status::kReady &&
        (HasClaim(state, id) || MountOf(state, node) != nullptr ||
         std::ranges::any_of(state.attachments, is_there))) {
      away.push_back(&node);
    }
  }
  return away;
}

const core::Failover* Outages::StoredFor(const VolumeState& state, const Node& node) {
  const core::Failover* found = nullptr;
  for (const core::Failover& one : state.failovers) {
    if (one.node_id != node.id) continue;
    if (!one.over()) return &one;
    if (one.outage == static_cast<int64_t>(node.modified)) found = &one;
  }
  return found;
}

std::vector<Unstarted> Outages::WaitersOf(const VolumeState& state) const {
  std::vector<Unstarted> all;
  for (const Waiter& waiter : waiters_.waiters()) {
    const auto is_asked_for = [&](const Volume& volume) {
      return std::ranges::count(waiter.volumes, volume.name) > 0;
    };
    if (std::ranges::any_of(state.registrations, is_asked_for)) all.push_back(waiter.unstarted);
  }
  return all;
}

core::Outage Outages::OutageOf(const VolumeState& state, const Node& node) const {
  const Nodes& nodes = watcher_.view()->nodes;
  const std::string csi_node = CsiIdOf(state, node);
  const bool can_detach = link_.attaches && !csi_node.empty();
  core::Outage outage = {.node_name = node.name,
                         .nodes = static_cast<int>(nodes.size()),
                         .own_proof = core::OwnProof(link_.policy, can_detach, IsSingleNode(state)),
                         .trusts_time_after = link_.policy.hold_down_node_detach
                                                  ? link_.policy.node_gone_after
                                                  : absl::ZeroDuration()};
  if (node.status == Node::Status::kDown && node.id != link_.own_node_id &&
      !KeepsAllocation(state, node))
    outage.down_for = link_.Now() - std::max(node.since, acting_since);
  for (const auto& [id, other] : nodes) {
    const bool ready = other.status == Node::Status::kReady;
    outage.nodes_away += ready ? 0 : 1;
    outage.rejoined |= ready && can_detach && other.csi_id == csi_node;
    outage.has_namesake |= ready && other.name == node.name;
  }
  // The scheduler places an allocation only where its volumes can be reached, and looks at their
  // claims last.
  const auto has_place = [&](const Unstarted& one) {
    if (one.state == Unstarted::State::kBlocked) return absl::StrContains(one.reason, "claim");
    const auto placed = nodes.find(one.allocation.node_id);
    return !one.allocation.told_to_stop && placed != nodes.end() &&
           placed->second.status == Node::Status::kReady;
  };
  outage.awaited = IsInTheWay(state, node) && std::ranges::any_of(WaitersOf(state), has_place);
  outage.reachable =
      outage.awaited || std::ranges::none_of(state.registrations, &Volume::has_topology);
  return outage;
}

core::Prospect Outages::ProspectOf(const VolumeState& state, const Node& node) const {
  core::Prospect prospect =
      core::ProspectOf(link_.policy, OutageOf(state, node), StoredFor(state, node),
                       static_cast<int64_t>(node.modified));
  if (!prospect.proof)
    prospect.notice.remedy =
        DeclareGone(watcher_.MembershipOf(watcher_.view()->nodes), state.id, node.id, "");
  return prospect;
}

core::Failover Outages::FailoverOf(const VolumeState& state, const Node& node,
                                   core::Proof proof) const {
  const std::string& name = state.registrations.empty() ? state.id : state.registrations[0].name.id;
  core::Failover fresh = {state.id,  name,
                          node.id,   CsiIdOf(state, node),
                          node.name, static_cast<int64_t>(node.modified),
                          proof,     link_.ledger.WallClock() - (link_.Now() - node.since)};
  fresh.store_id = link_.paths().Failover(fresh.name);
  const core::Failover* stored = StoredFor(state, node);
  return stored == nullptr ? fresh : stored->Renewed(fresh);
}

bool Outages::MayEndClaim(const VolumeState& state, const Node& node) const {
  if (!HasClaim(state, node.id) || MountOf(state, node) == nullptr || !IsInTheWay(state, node) ||
      node.status != Node::Status::kDown || !link_.Guards()) {
    return false;
  }
  // A mount that waits holds up nobody, but an attach does.
  if (!link_.attaches && OutageOf(state, node).awaited) return true;
  return (!link_.attaches || state.AttachmentTo(CsiIdOf(state, node)) != nullptr) &&
         IsAboutToFailOver(state, node);
}

bool Outages::IsAboutToFailOver(const VolumeState& state, const Node& node) const {
  core::Outage outage = OutageOf(state, node);
  if (outage.down_for < kTimeToSeeWaiters) outage.awaited = outage.reachable = true;
  const auto outage_id = static_cast<int64_t>(node.modified);
  return core::ProspectOf(link_.policy, outage, StoredFor(state, node), outage_id).due_in <= kLead;
}

bool Outages::MayEndClaim(const VolumeState& state, const std::string& csi_node) const {
  return std::ranges::any_of(AwayNodesOf(state), [&](const Node* node) {
    return CsiIdOf(state, *node) == csi_node && MayEndClaim(state, *node);
  });
}

}  // namespace shim::nomad
