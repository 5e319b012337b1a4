#include "engines/swarm/disks/snapshots.h"

#include "core/model/report.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Code;
using State = VolumeSnapshot::State;

// Plugins give such an error for a lost reply of their storage, as well as for what never works.
constexpr absl::Duration kRetryWhileFailing = absl::Seconds(8);

bool IsVague(Code code) { return code == Code::kInternal || code == Code::kUnknown; }

// The plugin never takes such a request, so it has not taken an earlier one either.
bool RefusesRequest(Code code) {
  return code == Code::kInvalidArgument || code == Code::kUnimplemented;
}

// From now on it may be in the storage, and the next leader has to know that.
core::Repair Announce(OwnCalls calls, VolumeSnapshot snapshot) {
  snapshot.absent = false;
  const absl::Status stored = co_await calls.api.Store(snapshot);
  if (!stored.ok()) co_return stored;
  calls.state.snapshots_unsent.insert(snapshot.config_id);
  calls.state.snapshots_begun.insert(snapshot.config_id);
  co_return core::Outcome::kChanged;
}

// The same call again asks whether it is ready, and finds one whose answer was lost.
core::Repair Take(OwnCalls calls, VolumeSnapshot snapshot, bool last_try) {
  const core::Request request = {.method = core::Method::kCreateSnapshot,
                                 .volume_id = snapshot.source_id,
                                 .name = snapshot.NameInStorage(),
                                 .parameters = snapshot.options};
  // It can wait long for its turn, and after a removal it would take the snapshot anew.
  const auto still_asked_for = [&] {
    return calls.latest && calls.latest->leads() &&
           std::ranges::count(*calls.latest->cluster.snapshots, snapshot) > 0;
  };
  const core::SendOptions options = {{"snapshot", "the operator asked for " + snapshot.name},
                                     still_asked_for};
  const core::Answer answer = co_await calls.Send(request, snapshot.secrets, options);
  if (answer.from_shim && answer.code == Code::kCancelled) co_return core::Outcome::kUnchanged;
  const bool first = calls.state.snapshots_unsent.erase(snapshot.config_id) > 0;
  const bool is_final = !core::IsUncertain(answer.code) && (!IsVague(answer.code) || last_try);
  VolumeSnapshot after = snapshot;
  after.error = answer.ok() ? "" : core::Describe(answer);
  after.given_up = answer.from_shim && answer.code == core::kGivenUp;
  if (answer.ok()) {
    after.csi_id = answer.snapshot.id;
    after.size = answer.snapshot.size;
    after.state = answer.snapshot.ready ? State::kReady : State::kTaking;
  } else if (snapshot.csi_id.empty() && is_final) {
    after.state = State::kFailed;
    after.absent = RefusesRequest(answer.code) || (first && !IsVague(answer.code));
  } else if (answer.code == Code::kNotFound || after.given_up) {
    // Once it exists, most errors are only about the question whether it is ready.
    after.state = State::kFailed;
  }
  if (after == snapshot) co_return core::Outcome::kUnchanged;
  co_return co_await core::Change(calls.api.Store(after));
}

core::Repair Delete(OwnCalls calls, VolumeSnapshot snapshot) {
  core::Answer answer;
  if (!snapshot.csi_id.empty()) {
    const core::Request request = {.method = core::Method::kDeleteSnapshot,
                                   .name = snapshot.csi_id};
    const core::SendOptions options = {{"snapshot", "the operator removed " + snapshot.name}};
    answer = co_await calls.Send(request, snapshot.secrets, options);
  }
  if (answer.ok())
    co_return co_await core::Change(calls.api.Remove(Kind::kConfig, snapshot.config_id));
  if (snapshot.error == core::Describe(answer)) co_return core::Outcome::kUnchanged;
  snapshot.error = core::Describe(answer);
  co_return co_await core::Change(calls.api.Store(snapshot));
}

// A leader that is cut off goes on for a while with what it last read.
absl::Time LastLeaderSettles(const ReconcilePass& pass) {
  return pass.state.leading_since + pass.policy.settle_time;
}

bool MayLastLeaderCall(ReconcilePass& pass, const VolumeSnapshot& snapshot) {
  const absl::Time settled = LastLeaderSettles(pass);
  if (pass.view.managers() < 2 || pass.view.asked >= settled ||
      pass.state.snapshots_begun.contains(snapshot.config_id)) {
    return false;
  }
  pass.next_poll = std::min(pass.next_poll, settled);
  return true;
}

void Reconcile(ReconcilePass& pass, const OwnCalls& calls, const VolumeSnapshot& snapshot) {
  const auto repair = [&](const std::string& verb, const std::string& what, core::Repair work) {
    pass.Repair(verb + " " + snapshot.config_id, core::Mode::kOn, snapshot.source_id,
                {"snapshot", "noting " + what + " the snapshot " + snapshot.name}, std::move(work));
  };
  const bool taking = snapshot.state == State::kTaking;
  // Only its ID can delete it, and an earlier call may have taken it.
  const bool needs_id = snapshot.csi_id.empty() && !snapshot.absent;
  if (taking && !snapshot.removed && snapshot.absent) {
    repair("announce", "the start of", Announce(calls, snapshot));
  } else if (snapshot.removed ? needs_id : taking) {
    if (snapshot.given_up) return;
    const bool last_try =
        !snapshot.error.empty() && pass.Lasted("failing " + snapshot.config_id, kRetryWhileFailing);
    repair("take", "the plugin's answer for", Take(calls, snapshot, last_try));
  } else if (snapshot.removed && !pass.state.scheduler.IsRunning("take " + snapshot.config_id)) {
    // A call to take it that landed after the delete would take it anew.
    const bool call_may_be_lost =
        taking && !pass.Lasted("removed " + snapshot.config_id, pass.policy.settle_time);
    if (!snapshot.absent && (call_may_be_lost || MayLastLeaderCall(pass, snapshot))) return;
    repair("delete", "the removal of", Delete(calls, snapshot));
  }
}

}  // namespace

void ReconcileVolumeSnapshots(ReconcilePass& pass, const OwnCalls& calls) {
  if (!pass.view.leads()) pass.state.snapshots_unsent.clear();
  pass.state.leading_since = pass.view.leads() ? std::min(pass.state.leading_since, pass.view.asked)
                                               : absl::InfiniteFuture();
  if (!pass.view.leads() || pass.view.asked >= LastLeaderSettles(pass))
    pass.state.snapshots_begun.clear();
  for (const VolumeSnapshot& snapshot : *pass.view.cluster.snapshots)
    Reconcile(pass, calls, snapshot);
}

void DescribeVolumeSnapshots(const ClusterView& cluster, absl::Time wall_clock,
                             core::Report& report) {
  for (const VolumeSnapshot& snapshot : *cluster.cluster.snapshots) {
    const std::string remove = "csi-shim snapshot rm " + base::Quoted(snapshot.name);
    if (snapshot.MayBeOrphan()) {
      report.notices.push_back(
          {"snapshot",
           "the snapshot " + snapshot.name + " has failed, but the storage may have it as " +
               snapshot.NameInStorage(),
           snapshot.removed ? "once the storage does not have it: " + remove + " --force"
                            : remove});
    } else if (snapshot.state == State::kTaking && wall_clock - snapshot.created > kLongestTaking) {
      report.notices.push_back({"snapshot",
                                "the snapshot " + snapshot.name + " is not ready after a day",
                                "if the storage calls it failed: " + remove});
    }
  }
}

}  // namespace shim::swarm
