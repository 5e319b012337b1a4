#include "engines/nomad/evidence.h"

#include <algorithm>

#include "base/text.h"

namespace shim::nomad {
namespace {

// While the API does not answer, the last snapshot holds Nomad's own detach back this long.
constexpr absl::Duration kLastWordLife = absl::Seconds(20);

constexpr absl::Duration kDetachFreshness = absl::Seconds(2);
// Longer than the longest pause between Nomad's retries.
constexpr absl::Duration kRetryWindow = absl::Minutes(2);

bool AsksFor(const Allocation& allocation, const VolumeState& state) {
  return std::any_of(
      state.registrations.begin(), state.registrations.end(), [&](const Volume& volume) {
        return std::count(allocation.asks_for.begin(), allocation.asks_for.end(), volume.name) > 0;
      });
}

absl::Status UsedBy(const Allocation& allocation, const std::string& node_name) {
  return absl::FailedPreconditionError(Mention(allocation) + " uses it on node " + node_name);
}

absl::Status StillStopping(const Allocation& allocation) {
  return absl::FailedPreconditionError(Mention(allocation) + " is still stopping");
}

}  // namespace

async::Task<absl::StatusOr<VolumeEvidence>> GatherEvidence(Link& link, Watcher& watcher,
                                                           std::string volume_id) {
  VolumeEvidence evidence;
  auto attachments = co_await watcher.Attachments(link.paths().Attachments(volume_id));
  if (!attachments.ok()) co_return attachments.status();
  evidence.state.attachments = *std::move(attachments);
  auto registrations = co_await watcher.Registrations(volume_id);
  if (!registrations.ok()) co_return registrations.status();
  evidence.state.registrations = *std::move(registrations);
  auto nodes = co_await watcher.ListNodes(NodesOf(evidence.state));
  if (!nodes.ok()) co_return nodes.status();
  evidence.nodes = *std::move(nodes);
  co_return evidence;
}

async::Task<absl::Status> CheckUnused(Link& link, Membership members, const VolumeState& state,
                                      std::string node) {
  const Attachment* noted = state.AttachmentTo(node);
  std::string node_id = noted == nullptr ? "" : noted->node_id;
  const Node* listed = members.WithCsiId(node);
  if (listed != nullptr && listed->status == Node::Status::kReady) node_id = listed->id;
  const std::string name = members.NameOf(node_id, node);
  const Presence presence = members.Of(node_id, node);
  if (presence == Presence::kGone) co_return absl::OkStatus();
  if (presence == Presence::kAway) {
    co_return absl::FailedPreconditionError(
        "node " + name + " is not ready, and may still be writing; if it is gone for good, purge " +
        "it, or run release with --node-gone " + name);
  }

  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) {
      // A collected allocation's claim names no node, so it may be on this one.
      const bool here = claim.node_id.empty() ? !link.woken_in_vain.contains(volume.csi_id)
                                              : claim.node_id == node_id;
      if (!here) continue;
      if (!claim.ended) co_return UsedBy(claim, name);
      co_return absl::FailedPreconditionError("Nomad may still be unmounting it on node " + name);
    }
  }
  if (state.registrations.empty()) {
    co_return absl::FailedPreconditionError(
        "Nomad lists no registration of it, so nothing shows that node " + name + " is done");
  }
  if (members.IsCatchingUp(node_id)) {
    co_return absl::FailedPreconditionError("node " + name + " has only just come back");
  }
  const auto allocations = co_await link.api.AllocationsOn(node_id);
  if (!allocations.ok()) co_return allocations.status();
  // At least the plugin runs there.
  if (allocations->empty()) co_return absl::DataLossError("Nomad lists nothing on node " + name);
  for (const Allocation& allocation : *allocations) {
    const bool awaits_claim = allocation.state == "pending" && !allocation.told_to_stop;
    if (!allocation.ended && !awaits_claim && AsksFor(allocation, state)) {
      co_return UsedBy(allocation, name);
    }
  }
  co_return absl::OkStatus();
}

async::Task<absl::StatusOr<std::optional<Occupant>>> FindOccupant(Link& link, Watcher& watcher,
                                                                  std::string volume_id,
                                                                  std::string node) {
  const std::shared_ptr<const ClusterSnapshot> snapshot = watcher.snapshot();
  const bool recent = link.Now() - snapshot->asked < kLastWordLife;
  auto registrations = co_await watcher.Registrations(volume_id);
  const absl::Status answered = registrations.status();
  if (!registrations.ok() && !recent) co_return answered;
  if (!registrations.ok()) registrations = snapshot->Of(volume_id).registrations;
  for (const Volume& volume : *registrations) {
    for (const Allocation& claim : volume.claims) {
      if (claim.ended) continue;
      const auto known = snapshot->nodes.find(claim.node_id);
      const Node before = known == snapshot->nodes.end() ? Node() : known->second;
      const Block at_once;
      const auto read = co_await link.api.ReadNode(claim.node_id, link.deployment.plugin, at_once);
      const Node now = read.ok() ? read->value_or(Node()) : before;
      if (now.status != Node::Status::kReady || (now.csi_id != node && before.csi_id != node))
        continue;
      Occupant occupant = {claim};
      for (const Volume& other : *registrations) {
        for (const Allocation& past : other.claims) {
          occupant.shares_storage |=
              other.name != volume.name && past.ended && past.node_id == claim.node_id;
        }
      }
      co_return occupant;
    }
  }
  if (!answered.ok()) co_return answered;
  co_return std::nullopt;
}

async::Task<absl::StatusOr<VolumeEvidence>> CheckDetach(Link& link, Watcher& watcher,
                                                        const core::Detach& detach) {
  auto evidence = co_await GatherEvidence(link, watcher, detach.volume_id);
  if (!evidence.ok()) co_return evidence;
  const Membership members = watcher.MembershipOf(evidence->nodes, detach.node_gone);
  const absl::Status unused = co_await CheckUnused(link, members, evidence->state, detach.node_id);
  if (!unused.ok()) co_return unused;
  co_return evidence;
}

async::Task<absl::Status> Guard::CheckDetach(const core::Operation& operation,
                                             const core::Detach& detach) {
  const core::Mode mode = link_.policy.repairs.guard;
  if (mode == core::Mode::kOff) co_return absl::OkStatus();
  const auto occupant = co_await FindOccupant(link_, watcher_, detach.volume_id, detach.node_id);
  absl::Status objection;
  if (!occupant.ok()) {
    objection = CheckStillMeant(operation, detach);
  } else if (occupant->has_value()) {
    objection = absl::FailedPreconditionError(
        "not detached while " + Mention((*occupant)->allocation) + " uses it on that node");
  }
  if (objection.ok()) {
    doubted_.erase({detach.volume_id, detach.node_id});
    co_return objection;
  }
  const core::Reason why("guard", base::Why(objection));
  co_return link_.tracer.Permits(mode, detach.volume_id, why) ? objection : absl::OkStatus();
}

// A controller that has lost the API may be cut off, while Nomad attaches the volume anew through
// another. Only a controller that Nomad still reaches gets the retry.
absl::Status Guard::CheckStillMeant(const core::Operation& operation, const core::Detach& detach) {
  const absl::Time now = link_.Now();
  const bool had_api = !watcher_.snapshot()->nodes.empty();
  if (!had_api || now - operation.since < kDetachFreshness) return absl::OkStatus();
  std::erase_if(doubted_, [&](const auto& entry) { return now - entry.second > kRetryWindow; });
  const absl::Time refused =
      doubted_.try_emplace({detach.volume_id, detach.node_id}, now).first->second;
  if (operation.since >= refused) return absl::OkStatus();
  return absl::UnavailableError(
      "not detached until Nomad asks again: the call has waited, and its API does not answer");
}

async::Task<absl::Status> CheckNoneStopping(Link& link, const Watcher& watcher) {
  // The snapshot would still show these if the list below were to leave them out.
  for (const auto& [id, state] : watcher.snapshot()->volumes) {
    for (const Volume& volume : state.registrations) {
      for (const Allocation& claim : volume.claims) {
        if (!claim.ended && claim.told_to_stop &&
            watcher.snapshot()->nodes.contains(claim.node_id)) {
          co_return StillStopping(claim);
        }
      }
    }
  }
  const auto live = co_await link.api.LiveAllocations();
  if (!live.ok()) co_return live.status();
  // At least this shim's own runs.
  if (live->empty()) co_return absl::DataLossError("Nomad lists no allocation at all");
  std::set<std::string> nodes;
  for (const Allocation& allocation : *live) {
    if (allocation.told_to_stop && watcher.snapshot()->nodes.contains(allocation.node_id)) {
      nodes.insert(allocation.node_id);
    }
  }
  std::set<VolumeName> names;
  for (const std::string& node_id : nodes) {
    const auto there = co_await link.api.AllocationsOn(node_id);
    if (!there.ok()) co_return there.status();
    for (const Allocation& allocation : *there) {
      if (allocation.ended || !allocation.told_to_stop) continue;
      names.insert(allocation.asks_for.begin(), allocation.asks_for.end());
    }
  }
  for (const VolumeName& name : names) {
    const auto read = co_await link.api.ReadVolume(name);
    if (!read.ok()) co_return read.status();
    if (!read->has_value()) continue;
    for (const Allocation& claim : (*read)->claims) {
      if (!claim.ended && claim.told_to_stop) co_return StillStopping(claim);
    }
  }
  co_return absl::OkStatus();
}

}  // namespace shim::nomad
