#include "engines/nomad/controller/evidence.h"

#include <algorithm>

#include "core/calls/forced.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

// Nomad's IDs of the nodes that a volume is claimed on or attached to.
std::vector<std::string> NodesOf(const VolumeState& state) {
  std::vector<std::string> ids;
  for (const Volume& volume : state.registrations) {
    for (const Allocation& claim : volume.claims) ids.push_back(claim.node_id);
  }
  for (const Attachment& attachment : state.attachments) ids.push_back(attachment.node_id);
  std::erase(ids, "");
  return ids;
}

bool AsksFor(const Allocation& allocation, const VolumeState& state) {
  return std::ranges::any_of(state.registrations, [&](const Volume& volume) {
    return std::ranges::count(allocation.asks_for, volume.name) > 0;
  });
}

absl::Status UsedBy(const Allocation& allocation, const std::string& node_name) {
  return absl::FailedPreconditionError(Mention(allocation) + " uses it on node " + node_name);
}

absl::Status StillStopping(const Allocation& allocation, const Membership& members) {
  const std::string name = members.NameOf(allocation.node_id, "");
  const bool away = members.Of(allocation.node_id, "") != Presence::kUp;
  return absl::FailedPreconditionError(
      Mention(allocation) + " is still stopping on node " + name +
      (away ? ", which is not ready; bring that node back, or purge it" : ""));
}

}  // namespace

async::Task<absl::StatusOr<VolumeEvidence>> GatherEvidence(Watcher& watcher,
                                                           std::string volume_id) {
  VolumeEvidence evidence = {.state = {.id = volume_id}};
  auto attachments = co_await watcher.Attachments(volume_id);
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
  const Attachment* recorded = state.AttachmentTo(node);
  std::string node_id = recorded == nullptr ? "" : recorded->node_id;
  const Node* listed = members.WithCsiId(node);
  if (listed != nullptr && listed->status == Node::Status::kReady) node_id = listed->id;
  const std::string name = members.NameOf(node_id, node);
  const Presence presence = members.Of(node_id, node);
  if (presence == Presence::kGone) co_return absl::OkStatus();
  if (presence == Presence::kAway) {
    co_return absl::FailedPreconditionError("node " + name +
                                            " is not ready, and may still be writing; " +
                                            DeclareGone(members, state.id, node_id, node));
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

async::Task<absl::StatusOr<std::optional<Mount>>> FindMount(Link& link, const Watcher& watcher,
                                                            const VolumeEvidence& evidence,
                                                            std::string node) {
  const std::string& volume_id = evidence.state.id;
  std::set<std::string> paths = {link.paths().Mount(volume_id, node)};
  for (const Mount& known : watcher.view()->Of(volume_id).mounts) {
    if (known.node == node) paths.insert(known.path);
  }
  for (const std::string& path : paths) {
    const auto read = co_await link.api.ReadVariable(path, Block());
    if (read.ok() && read->index == 0) continue;
    absl::StatusOr<Mount> mount = read.ok() ? DecodeMount(*read) : read.status();
    if (!mount.ok()) co_return mount.status();
    const auto now = co_await link.api.ReadNode(mount->node_id, link.deployment.plugin, Block());
    if (!now.ok()) co_return now.status();
    const auto then = evidence.nodes.find(mount->node_id);
    const bool was_away =
        then != evidence.nodes.end() && then->second.status != Node::Status::kReady;
    if (now->has_value() && ((*now)->status == Node::Status::kReady || !was_away))
      co_return *std::move(mount);
  }
  co_return std::nullopt;
}

async::Task<absl::Status> ForgetMount(Link& link, Watcher& watcher, std::string path,
                                      std::string declared_gone) {
  const auto read = co_await link.api.ReadVariable(path, Block());
  if (!read.ok() || read->index == 0) co_return read.status();
  absl::StatusOr<Mount> mount = DecodeMount(*read);
  if (!mount.ok()) co_return mount.status();
  const std::vector<std::string> expected = {mount->node_id};
  const auto nodes = co_await watcher.ListNodes(expected);
  if (!nodes.ok()) co_return nodes.status();
  const Membership members = watcher.MembershipOf(*nodes, declared_gone);
  if (members.Of(*mount) != Presence::kGone) co_return absl::OkStatus();
  const bool by_failover = std::exchange(mount->revoked, true);
  absl::Status status;
  if (!nodes->contains(mount->node_id)) {
    status = co_await link.api.DeleteVariable(path, mount->index);
  } else if (!std::exchange(mount->fenced, true)) {
    status = (co_await link.api.WriteVariable(path, Encode(*mount), mount->index)).status();
  }
  if (status.ok() && !by_failover)
    core::NoteForced(link.ledger, link.tracer, mount->volume_id, members.NameOf(*mount));
  co_return status;
}

async::Task<absl::StatusOr<VolumeEvidence>> CheckDetach(Link& link, Watcher& watcher,
                                                        const core::Detach& detach) {
  auto evidence = co_await GatherEvidence(watcher, detach.volume_id);
  if (!evidence.ok()) co_return evidence;
  const Membership members = watcher.MembershipOf(evidence->nodes, detach.node_gone);
  const absl::Status unused = co_await CheckUnused(link, members, evidence->state, detach.node_id);
  if (!unused.ok()) co_return unused;
  const auto mount = co_await FindMount(link, watcher, *evidence, detach.node_id);
  if (!mount.ok()) co_return mount.status();
  if (mount->has_value()) {
    co_return absl::FailedPreconditionError("it is still mounted on node " +
                                            members.NameOf((*mount)->node_id, detach.node_id));
  }
  co_return evidence;
}

async::Task<absl::Status> CheckNoneStopping(Link& link, Watcher& watcher) {
  if (ReleasesWithCare(watcher.view()->nodes)) co_return absl::OkStatus();
  // The view would still show these if the list below were to leave them out.
  for (const auto& [id, state] : watcher.view()->volumes) {
    for (const Volume& volume : state.registrations) {
      for (const Allocation& claim : volume.claims) {
        if (!claim.ended && claim.told_to_stop && watcher.view()->nodes.contains(claim.node_id)) {
          co_return StillStopping(claim, watcher.MembershipOf(watcher.view()->nodes));
        }
      }
    }
  }
  const auto live = co_await link.api.LiveAllocations();
  if (!live.ok()) co_return live.status();
  // At least this shim's own runs.
  if (live->empty()) co_return absl::DataLossError("Nomad lists no allocation at all");
  std::set<std::string> stopping_on;
  for (const Allocation& allocation : *live) {
    if (allocation.told_to_stop) stopping_on.insert(allocation.node_id);
  }
  if (stopping_on.empty()) co_return absl::OkStatus();
  // The view may be too old to tell which of these are purged.
  const std::vector<std::string> expected(stopping_on.begin(), stopping_on.end());
  const auto nodes = co_await watcher.ListNodes(expected);
  if (!nodes.ok()) co_return nodes.status();
  std::set<VolumeName> names;
  for (const std::string& node_id : stopping_on) {
    if (!nodes->contains(node_id)) continue;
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
      if (!claim.ended && claim.told_to_stop)
        co_return StillStopping(claim, watcher.MembershipOf(*nodes));
    }
  }
  co_return absl::OkStatus();
}

}  // namespace shim::nomad
