#include "engines/nomad/deferrals.h"

#include <algorithm>

#include "core/calls/dispatcher.h"

namespace shim::nomad {
namespace {

// For how long an attach that is done may have to wait behind one that is not.
constexpr absl::Duration kCollectPatience = absl::Seconds(10);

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
                const std::string& allocation) {
  return std::ranges::any_of(Starting(registrations, nodes),
                             [&](const auto& one) { return one.second == allocation; });
}

}  // namespace

std::optional<core::Answer> Deferrals::Defer(core::Operation& operation, absl::Duration waited) {
  const core::Request& attach = operation.request;
  const ClusterSnapshot& snapshot = *watcher_.snapshot();
  const std::optional<absl::Duration>& patience = link_.policy.defer_after;
  const bool known_slow = operation.deferred || (operation.queued && !deferred_.empty());
  if (attach.method != core::Method::kAttach || !patience || closed_ ||
      (!known_slow && waited < *patience) || !watcher_.IsFresh() || !snapshot.has_notes ||
      !CallsOneAtATime(snapshot.nodes))
    return std::nullopt;
  const Pair own(attach.volume_id, attach.node_id);
  const auto starting = Starting(snapshot.Of(own.first).registrations, snapshot.nodes);
  const auto claim = starting.find(own.second);
  if (claim == starting.end() || !IsAnotherKeptWaiting(own)) return std::nullopt;
  if (!operation.deferred) deferred_[own] = {claim->second};
  operation.awaited = true;
  // Any other code fails the allocation.
  return core::TryAgain(core::Code::kFailedPrecondition);
}

bool Deferrals::IsAnotherKeptWaiting(const Pair& own) const {
  const ClusterSnapshot& snapshot = *watcher_.snapshot();
  for (const auto& [id, state] : snapshot.volumes) {
    for (const auto& [node, allocation] : Starting(state.registrations, snapshot.nodes)) {
      const auto known = deferred_.find({id, node});
      const bool waits = known == deferred_.end()
                             ? state.AttachmentTo(node) == nullptr
                             : link_.Now() - known->second.ended.value_or(absl::InfiniteFuture()) >
                                   kCollectPatience;
      if (waits && Pair(id, node) != own) return true;
    }
  }
  return false;
}

void Deferrals::Ended(const core::Operation& operation) {
  const auto known = deferred_.find({operation.request.volume_id, operation.request.node_id});
  if (known == deferred_.end()) return;
  known->second.ended = link_.Now();
  if (!operation.callers.empty()) deferred_.erase(known);
}

// Every controller's guard refuses a detach while the allocation lives, and a detach that went
// through has removed the note.
async::Task<bool> Deferrals::MayReplay(core::Request attach) {
  const auto known = deferred_.extract({attach.volume_id, attach.node_id});
  if (known.empty()) co_return false;
  const auto registrations = co_await watcher_.Registrations(attach.volume_id);
  const auto notes = co_await watcher_.Attachments(attach.volume_id);
  if (!registrations.ok() || !notes.ok()) co_return false;
  const auto note = std::ranges::find(*notes, attach.node_id, &Attachment::node);
  const bool noted = note != notes->end() && !note->released;
  co_return noted&& IsStarting(*registrations, watcher_.snapshot()->nodes,
                               known.mapped().allocation);
}

void Deferrals::Review(bool give_up_all) {
  closed_ = closed_ || give_up_all;
  const ClusterSnapshot& snapshot = *watcher_.snapshot();
  std::erase_if(deferred_, [&](const auto& entry) {
    const Deferred& one = entry.second;
    return closed_ || !watcher_.IsFresh() ||
           link_.Now() - one.ended.value_or(link_.Now()) > core::Dispatcher::kDeferredAnswerLife ||
           !IsStarting(snapshot.Of(entry.first.first).registrations, snapshot.nodes,
                       one.allocation);
  });
  for (core::Operation* operation : link_.operations.all()) {
    const core::Request& request = operation->request;
    if (!operation->awaited || deferred_.contains({request.volume_id, request.node_id})) continue;
    operation->awaited = false;
    operation->Wake();
  }
}

}  // namespace shim::nomad
