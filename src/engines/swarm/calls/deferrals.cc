#include "engines/swarm/calls/deferrals.h"

#include <absl/strings/str_cat.h>

namespace shim::swarm {
namespace {

using core::Request;

// Swarm often repeats a refused call at once, and each refusal costs it a write. So repeats are
// held, but for no longer than this all together, and not while it is being called back.
constexpr absl::Duration kRound = absl::Milliseconds(500);
constexpr absl::Duration kCallBackTime = absl::Milliseconds(300);
constexpr absl::Duration kCollectTime = absl::Seconds(2);
constexpr absl::Duration kMemory = absl::Seconds(5);

std::string KeyOf(const Request& request) {
  return absl::StrCat(Name(request.method), " ", request.volume_id, " ", request.name, " ",
                      request.node_id);
}

bool IsInBackground(const core::Operation* operation) { return operation->deferred; }

}  // namespace

std::optional<core::Answer> Deferrals::Defer(const core::Operation& operation,
                                             absl::Duration waited) {
  if (!core_.policy.defer_after || core_.policy.repairs.wake != core::Mode::kOn ||
      !(operation.started || operation.queued) || RecordFor(operation.request) == nullptr)
    return std::nullopt;
  const absl::Time now = core_.executor.Now();
  absl::Duration patience = *core_.policy.defer_after;
  if (operation.started && !operation.deferred) {
    waited = std::min(waited, now - *operation.started);
  } else if (std::ranges::any_of(core_.operations.all(), IsInBackground)) {
    patience = now - last_ended_ < kCallBackTime ? absl::ZeroDuration()
                                                 : kRound / std::max<size_t>(deferred_.size(), 1);
  }
  if (waited < patience) return std::nullopt;
  return TryAgain(operation.request);
}

core::Answer Deferrals::TryAgain(const Request& request) {
  deferred_[KeyOf(request)] = {request, core_.executor.Now()};
  return core::TryAgain(core::Code::kAborted);
}

void Deferrals::Ended(const core::Operation& operation) {
  const Request& request = operation.request;
  last_ended_ = core_.executor.Now();
  Collected(request);
  if (operation.callers.empty()) {
    deferred_[KeyOf(request)] = {request, last_ended_, last_ended_};
    core_.executor.Spawn(CallBack(request));
  }
  const auto next = std::ranges::find_if(deferred_, [&](const auto& entry) {
    const Deferred& other = entry.second;
    return !other.ended && !request.node_id.empty() && other.request.node_id == request.node_id &&
           core_.operations.IsIdle(other.request.volume_id);
  });
  if (next != deferred_.end()) core_.executor.Spawn(CallBack(next->second.request));
}

void Deferrals::Collected(const Request& request) { deferred_.erase(KeyOf(request)); }

std::optional<core::Answer> Deferrals::Screen(const Request& request) {
  const std::string key = KeyOf(request);
  const bool in_the_way = std::ranges::any_of(deferred_, [&](const auto& entry) {
    const Deferred& other = entry.second;
    return entry.first != key && other.ended &&
           core_.executor.Now() - *other.ended < kCollectTime && !request.volume_id.empty() &&
           other.request.volume_id == request.volume_id;
  });
  if (in_the_way) return TryAgain(request);
  deferred_.erase(key);
  return std::nullopt;
}

void Deferrals::Reconcile(ReconcilePass& pass) {
  std::erase_if(deferred_, [&](const auto& entry) {
    const Deferred& one = entry.second;
    if (RecordFor(one.request) == nullptr) return true;
    if (MustWait(one.request)) return false;
    const absl::Duration idle = core_.executor.Now() - one.asked;
    if (idle > kSettled) core_.executor.Spawn(CallBack(one.request));
    pass.Expect();
    return pass.Lasted("call back " + entry.first, kMemory) && idle > kMemory;
  });
}

const Volume* Deferrals::RecordFor(const Request& request) const {
  if (view_ == nullptr || !view_->leads()) return nullptr;
  if (request.method != core::Method::kCreate) {
    const std::vector<const Volume*> records = view_->RecordsOf(request.volume_id);
    return records.size() == 1 ? records.front() : nullptr;
  }
  const std::vector<Volume>& all = *view_->cluster.volumes;
  const auto named = std::ranges::find(all, request.name, &Volume::name);
  return named == all.end() ? nullptr : &*named;
}

bool Deferrals::MustWait(const Request& request) const {
  return std::ranges::any_of(core_.operations.all(), [&](const core::Operation* operation) {
    const Request& other = operation->request;
    return (other.volume_id == request.volume_id && other.name == request.name) ||
           (!request.node_id.empty() && other.node_id == request.node_id);
  });
}

async::Task<> Deferrals::CallBack(Request request) {
  const Volume* record = RecordFor(request);
  if (record != nullptr) (co_await TouchVolume(api_, record->id)).IgnoreError();
}

}  // namespace shim::swarm
