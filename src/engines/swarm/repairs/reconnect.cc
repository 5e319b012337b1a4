#include "engines/swarm/repairs/reconnect.h"

#include "core/ports/plugin.h"
#include "core/reconcile/mount_monitor.h"

namespace shim::swarm {
namespace {

// An unmount and its report take less.
constexpr absl::Duration kReportTime = absl::Seconds(5);
// An agent that has been away pauses for up to 8 s between its attempts to connect.
constexpr absl::Duration kConnectTime = absl::Seconds(15);
constexpr absl::Duration kLongRetry = absl::Minutes(1);
// By then the agent has reconnected.
constexpr absl::Duration kFirstPause = absl::Seconds(30);
constexpr absl::Duration kLongestPause = absl::Minutes(10);

}  // namespace

void Reconnect::Saw(const core::Request& request, const core::Answer& answer) {
  const absl::Time now = core_.executor.Now();
  failed_.erase(request.volume_id);
  if (!answer.ok()) failed_[request.volume_id] = {now, answer.from_shim};
  if (answer.ok() && request.method == core::Method::kUnpublish) {
    released_ = now;
    pause_ = absl::ZeroDuration();
  }
  if (const auto repeated = repeated_.find(request.volume_id); repeated != repeated_.end()) {
    const bool unmounts =
        request.method == core::Method::kUnpublish || request.method == core::Method::kUnstage;
    repeated->second = std::min(repeated->second, now);
    if (!unmounts || !answer.ok()) repeated_.erase(repeated);
  }
}

std::set<std::string> Reconnect::RepeatedUnmounts() const {
  std::set<std::string> ids;
  for (const auto& [id, time] : repeated_) {
    if (core_.executor.Now() - time >= 2 * kReportTime &&
        core_.ledger.Steps(id, core::Level::kStaged).empty() &&
        core_.ledger.Steps(id, core::Level::kPublished).empty()) {
      ids.insert(id);
    }
  }
  return ids;
}

void Reconnect::SawOwnNode(bool up) {
  if (up) {
    down_since_.reset();
  } else if (!down_since_) {
    down_since_ = core_.executor.Now();
  }
}

std::string Reconnect::FindCause(const Requests& requests, bool may_be_drained) const {
  if (down_since_ && core_.executor.Now() - *down_since_ >= kConnectTime)
    return "Swarm calls this node down, although it is in touch with the leader";
  if (core_.mounts.HasLostMount()) return "a mount is lost";
  if (core_.ledger.was_behind() && not_before_ == absl::InfinitePast())
    return "the ledger may lack a mount that is lost";
  for (const auto& [id, failure] : failed_) {
    const absl::Duration patience =
        failure.refused && !requests.grants.empty() ? 2 * kReportTime : kLongRetry;
    if (core_.executor.Now() - failure.time >= patience && core_.operations.IsIdle(id))
      return "it is slow to retry a call";
  }
  for (const std::string& id : requests.unreported) {
    if (!failed_.contains(id) && core_.operations.IsIdle(id))
      return "the leader has not heard of an unmount";
  }
  return may_be_drained && released_ ? "the leader could not ask if it has missed an unmount" : "";
}

void Reconnect::Reconcile(const Requests& requests, bool may_be_drained) {
  const absl::Time now = core_.executor.Now();
  const std::string cause = FindCause(requests, may_be_drained);
  pending_ = !cause.empty();
  if (now < not_before_ ||
      (released_ && now - *released_ < kReportTime && requests.unreported.empty()))
    return;
  if (!pending_) {
    pause_ = absl::ZeroDuration();
    return;
  }
  const core::Reason why("wake", "making Swarm's agent reconnect, because " + cause);
  if (core_.tracer.Permits(core_.policy.repairs.wake, "", why)) {
    core_.plugin.ChangeNodeInfo();
    core_.tracer.Repaired("", why, absl::OkStatus());
  }
  released_.reset();
  down_since_.reset();
  failed_.clear();
  std::erase_if(repeated_,
                [&](const auto& entry) { return !requests.unreported.contains(entry.first); });
  for (const std::string& id : requests.unreported)
    repeated_.try_emplace(id, absl::InfiniteFuture());
  pause_ = core::Doubled(pause_, kFirstPause, kLongestPause);
  not_before_ = now + pause_;
}

void FindUnreported(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& mark : volume->publications) {
      const Task* user = view.UserOn(volume->id, mark.node_id);
      if (view.leads() && mark.phase == Phase::kUnmounting && view.IsUp(mark.node_id) &&
          (user == nullptr || !user->has_started()) &&
          pass.Lasted("unreported " + volume->id + " " + mark.node_id, 2 * kReportTime)) {
        pass.requests[mark.node_id].unreported.insert(volume->csi_id);
      }
    }
  }
}

}  // namespace shim::swarm
