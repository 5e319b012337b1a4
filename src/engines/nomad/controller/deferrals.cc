#include "engines/nomad/controller/deferrals.h"

#include <algorithm>

#include "core/calls/dispatcher.h"

namespace shim::nomad {
namespace {

using core::Method;

// For how long an attach that is done may have to wait behind one that is not.
constexpr absl::Duration kCollectPatience = absl::Seconds(10);
// For how long its repeat waits in the volume's queue, where it might else meet call after call.
constexpr absl::Duration kQueuePatience = absl::Seconds(30);

// The allocations that have claimed the volume and not started, by the CSI ID of their node.
std::multimap<std::string, std::string> Starting(const std::vector<Volume>& registrations,
                                                 const Nodes& nodes) {
  std::multimap<std::string, std::string> starting;
  for (const Volume& volume : registrations) {
    for (const Allocation& claim : volume.claims) {
      const auto node = nodes.find(claim.node_id);
      if (claim.state == "pending" && !claim.told_to_stop && node != nodes.end() &&
          node->second.status == Node::Status::kReady)
        starting.emplace(node->second.csi_id, claim.id);
    }
  }
  return starting;
}

bool IsStarting(const std::vector<Volume>& registrations, const Nodes& nodes,
                const std::set<std::string>& allocations) {
  return std::ranges::any_of(Starting(registrations, nodes),
                             [&](const auto& one) { return allocations.contains(one.second); });
}

// The allocations whose claims may be on the node with that CSI ID, or none unless all have ended.
std::set<std::string> Leaving(const std::vector<Volume>& registrations, const Nodes& nodes,
                              const std::string& csi_id) {
  std::set<std::string> leaving;
  for (const Volume& volume : registrations) {
    for (const Allocation& claim : volume.claims) {
      const auto node = nodes.find(claim.node_id);
      if (node != nodes.end() && !node->second.csi_id.empty() && node->second.csi_id != csi_id)
        continue;
      if (!claim.ended) return {};
      leaving.insert(claim.id);
    }
  }
  return leaving;
}

// A detach from a node that is away, or that has the volume mounted, may be refused for long.
bool AwaitsDetach(const VolumeState& state, const Nodes& nodes, const Attachment& attachment) {
  const auto node = nodes.find(attachment.node_id);
  return node != nodes.end() && node->second.status == Node::Status::kReady &&
         state.MountOn(attachment.node) == nullptr &&
         !Leaving(state.registrations, nodes, attachment.node).empty();
}

}  // namespace

std::optional<core::Answer> Deferrals::Defer(core::Operation& operation, absl::Duration waited) {
  const core::Request& request = operation.request;
  const ClusterView& view = *watcher_.view();
  const std::optional<absl::Duration>& patience = link_.policy.defer_after;
  const bool known_slow =
      operation.deferred || (operation.queued && !(attaches_.empty() && detaches_.empty()));
  if (!patience || closed_ || (!known_slow && waited < *patience) || !watcher_.IsFresh() ||
      !view.has_records || !CallsOneAtATime(view.nodes))
    return std::nullopt;
  // After a failover, the allocation's pause has grown to half a minute or more.
  const auto is_left_behind = [&](const Mount& mount) {
    return watcher_.MembershipOf(view.nodes).Of(mount) == Presence::kAway &&
           (!mount.fenced || link_.Now() - mount.seen < kQueuePatience);
  };
  if (std::ranges::any_of(view.Of(request.volume_id).mounts, is_left_behind)) return std::nullopt;
  const Pair own(request.volume_id, request.node_id);
  const bool done = attaches_.contains(own) && attaches_[own].ended && waited < kQueuePatience;
  if (request.method == Method::kAttach && !done) return DeferAttach(operation, own);
  if (request.method == Method::kDetach) return DeferDetach(operation, own);
  return std::nullopt;
}

std::optional<core::Answer> Deferrals::DeferAttach(core::Operation& operation, const Pair& own) {
  const ClusterView& view = *watcher_.view();
  // The others rather wait a part of the pause that this allocation would lose.
  const auto refused = refusals_.find(own.first);
  if (refused != refusals_.end() &&
      link_.Now() - operation.since < std::min(refused->second.pause() / 2, kQueuePatience))
    return std::nullopt;
  const auto starting = Starting(view.Of(own.first).registrations, view.nodes);
  const auto claim = starting.find(own.second);
  if (claim == starting.end() || !IsAnotherKeptWaiting(own)) return std::nullopt;
  if (!operation.deferred) attaches_[own] = {{claim->second}};
  operation.awaited = true;
  // Any other code fails the allocation.
  return core::TryAgain(core::Code::kFailedPrecondition);
}

std::optional<core::Answer> Deferrals::DeferDetach(const core::Operation& operation,
                                                   const Pair& own) {
  const ClusterView& view = *watcher_.view();
  if (!ReleasesWithCare(view.nodes) || !(operation.started || operation.queued))
    return std::nullopt;
  auto leaving = Leaving(view.Of(own.first).registrations, view.nodes, own.second);
  if (leaving.empty() || !IsAnotherKeptWaiting(own)) return std::nullopt;
  if (operation.started) detaches_[own] = {std::move(leaving)};
  return core::TryAgain(core::Code::kAborted);
}

bool Deferrals::IsAnotherKeptWaiting(const Pair& own) const {
  const ClusterView& view = *watcher_.view();
  for (const auto& [id, state] : view.volumes) {
    for (const auto& [node, allocation] : Starting(state.registrations, view.nodes)) {
      const auto known = attaches_.find({id, node});
      const bool waits = known == attaches_.end()
                             ? state.AttachmentTo(node) == nullptr
                             : link_.Now() - known->second.ended.value_or(absl::InfiniteFuture()) >
                                   kCollectPatience;
      if (waits && Pair(id, node) != own) return true;
    }
    for (const Attachment& attachment : state.attachments) {
      if (Pair(id, attachment.node) != own && AwaitsDetach(state, view.nodes, attachment))
        return true;
    }
  }
  return std::ranges::any_of(
      detaches_, [&](const auto& entry) { return entry.first != own && entry.second.ended; });
}

void Deferrals::Ended(const core::Operation& operation) {
  const core::Request& request = operation.request;
  auto& deferred = request.method == Method::kAttach ? attaches_ : detaches_;
  const auto known = deferred.find({request.volume_id, request.node_id});
  if (known == deferred.end()) return;
  known->second.ended = link_.Now();
  if (!operation.callers.empty()) deferred.erase(known);
}

async::Task<bool> Deferrals::MayReplay(core::Request request) {
  auto& deferred = request.method == Method::kAttach ? attaches_ : detaches_;
  const auto known = deferred.extract({request.volume_id, request.node_id});
  if (known.empty()) co_return false;
  const std::set<std::string>& allocations = known.mapped().allocations;
  const auto registrations = co_await watcher_.Registrations(request.volume_id);
  if (!registrations.ok()) co_return false;
  if (request.method == Method::kDetach) {
    // An attach through another controller would have come with a new claim.
    const auto leaving = Leaving(*registrations, watcher_.view()->nodes, request.node_id);
    co_return !leaving.empty() && std::ranges::includes(allocations, leaving);
  }
  // Every controller's guard refuses a detach while the allocation lives, and a detach that went
  // through has removed the record.
  const auto records = co_await watcher_.Attachments(request.volume_id);
  if (!records.ok()) co_return false;
  const auto record = std::ranges::find(*records, request.node_id, &Attachment::node);
  if (record == records->end() || record->released) co_return false;
  co_return IsStarting(*registrations, watcher_.view()->nodes, allocations);
}

bool Deferrals::HasExpired(const Deferred& deferred) const {
  return closed_ || !watcher_.IsFresh() ||
         link_.Now() - deferred.ended.value_or(link_.Now()) > core::Dispatcher::kDeferredAnswerLife;
}

void Deferrals::NoteRefusals() {
  const absl::Time now = link_.Now();
  for (const auto& [id, state] : watcher_.view()->volumes) {
    for (const Volume& volume : state.registrations) {
      if (volume.one_writer && std::ranges::any_of(volume.claims, &Allocation::ended))
        refusals_.try_emplace(id, Refusals{now}).first->second.last = now;
    }
  }
  std::erase_if(refusals_, [now](const auto& entry) {
    return now - entry.second.last > entry.second.pause() + kCollectPatience;
  });
}

void Deferrals::Review(bool give_up_all) {
  closed_ = closed_ || give_up_all;
  NoteRefusals();
  const ClusterView& view = *watcher_.view();
  std::erase_if(attaches_, [&](const auto& entry) {
    return HasExpired(entry.second) || !IsStarting(view.Of(entry.first.first).registrations,
                                                   view.nodes, entry.second.allocations);
  });
  std::erase_if(detaches_, [&](const auto& entry) {
    const std::vector<Volume>& registrations = view.Of(entry.first.first).registrations;
    return HasExpired(entry.second) ||
           Leaving(registrations, view.nodes, entry.first.second).empty();
  });
  for (core::Operation* operation : link_.operations.all()) {
    const core::Request& request = operation->request;
    if (!operation->awaited || attaches_.contains({request.volume_id, request.node_id})) continue;
    operation->awaited = false;
    operation->Wake();
  }
}

}  // namespace shim::nomad
