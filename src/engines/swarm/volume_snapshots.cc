#include "engines/swarm/volume_snapshots.h"

namespace shim::swarm {
namespace {

// The same call again asks whether it is ready, and finds one whose answer was lost.
core::Repair Take(OwnCalls calls, Api& api, VolumeSnapshot snapshot) {
  // Unlike the operator's name, this suits every plugin, and no other swarm's snapshot has it.
  const core::Request request = {.method = core::Method::kCreateSnapshot,
                                 .volume_id = snapshot.source_id,
                                 .name = "snapshot-" + snapshot.config_id};
  // It can wait long for its turn, and after a removal it would take the snapshot anew.
  const auto still_asked_for = [&] {
    return calls.latest && calls.latest->leads() &&
           std::ranges::count(*calls.latest->cluster.snapshots, snapshot) > 0;
  };
  const core::SendOptions options = {{"snapshot", "the operator asked for " + snapshot.name},
                                     still_asked_for};
  const core::Answer answer = co_await calls.Send(request, snapshot.secrets, options);
  if (answer.from_shim && answer.code == core::Code::kCancelled)
    co_return core::Outcome::kUnchanged;
  VolumeSnapshot after = snapshot;
  after.error = answer.ok() ? "" : core::Describe(answer);
  if (answer.ok()) {
    after.csi_id = answer.snapshot.id;
    after.size = answer.snapshot.size;
    if (answer.snapshot.ready) after.state = VolumeSnapshot::State::kReady;
  } else if (snapshot.csi_id.empty() ? !core::IsUncertain(answer.code)
                                     : answer.code == core::Code::kNotFound) {
    // Once it exists, most errors are only about the question whether it is ready.
    after.state = VolumeSnapshot::State::kFailed;
  }
  if (after == snapshot) co_return core::Outcome::kUnchanged;
  co_return co_await core::Change(api.StoreSnapshot(after));
}

core::Repair Delete(OwnCalls calls, Api& api, VolumeSnapshot snapshot) {
  core::Answer answer;
  if (!snapshot.csi_id.empty()) {
    const core::Request request = {.method = core::Method::kDeleteSnapshot,
                                   .name = snapshot.csi_id};
    const core::SendOptions options = {{"snapshot", "the operator removed " + snapshot.name}};
    answer = co_await calls.Send(request, snapshot.secrets, options);
  }
  if (answer.ok()) co_return co_await core::Change(api.RemoveConfig(snapshot.config_id));
  if (snapshot.error == core::Describe(answer)) co_return core::Outcome::kUnchanged;
  snapshot.error = core::Describe(answer);
  co_return co_await core::Change(api.StoreSnapshot(snapshot));
}

}  // namespace

void ReconcileVolumeSnapshots(ReconcilePass& pass, const OwnCalls& calls) {
  for (const VolumeSnapshot& snapshot : *pass.snapshot.cluster.snapshots) {
    const bool taking = snapshot.state == VolumeSnapshot::State::kTaking;
    const std::string take = "take " + snapshot.config_id;
    // Only its ID can delete it, and an earlier call may have taken it.
    if (taking && (!snapshot.removed || snapshot.csi_id.empty())) {
      pass.Repair(take, core::Mode::kOn, snapshot.source_id,
                  {"snapshot", "noting the plugin's answer for the snapshot " + snapshot.name},
                  Take(calls, pass.api, snapshot));
    } else if (snapshot.removed && !pass.state.scheduler.IsRunning(take)) {
      // A call to take it may have been lost, and would take it anew if it landed after the delete.
      if (taking && !pass.Lasted("removed " + snapshot.config_id, pass.policy.settle_time))
        continue;
      pass.Repair("delete " + snapshot.config_id, core::Mode::kOn, snapshot.source_id,
                  {"snapshot", "noting the removal of the snapshot " + snapshot.name},
                  Delete(calls, pass.api, snapshot));
    }
  }
}

}  // namespace shim::swarm
