#include "engines/swarm/reconciler.h"

#include "base/text.h"
#include "engines/swarm/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kFirstErrandPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestErrandPause = absl::Seconds(30);
// For a change that Docker accepts, and that does not help.
constexpr absl::Duration kLongestFutilePause = absl::Minutes(30);

async::Task<> RunErrand(core::Steward& steward, Memory& memory, std::string key, std::string csi_id,
                        core::Why why, async::Task<absl::Status> change) {
  const absl::Status status = co_await change;
  // CANCELLED says that a closer look found nothing to do.
  if (!absl::IsCancelled(status)) steward.Repaired(csi_id, why, status);
  Memory::Errand& errand = memory.errands[key];
  errand.running = false;
  errand.error = absl::IsCancelled(status) ? "" : base::Why(status);
  errand.pause = core::Doubled(errand.pause, kFirstErrandPause,
                               status.ok() ? kLongestFutilePause : kLongestErrandPause);
  errand.not_before = steward.Now() + errand.pause;
  if (status.ok()) memory.look_again.Notify();
}

}  // namespace

ReconcilePass::ReconcilePass(core::Steward& owner, Api& docker, Memory& kept,
                             std::shared_ptr<const ClusterSnapshot> seen)
    : steward(owner), api(docker), memory(kept), shared_snapshot(std::move(seen)) {}

bool ReconcilePass::Lasted(const std::string& key, absl::Duration duration) {
  Memory::Sighting& sighting =
      memory.sightings.try_emplace(key, Memory::Sighting{snapshot.asked}).first->second;
  sighting.last = snapshot.asked;
  if (snapshot.asked - sighting.first >= duration) return true;
  next_look = std::min(next_look, sighting.first + duration);
  return false;
}

void ReconcilePass::Repair(const std::string& key, core::Mode mode, const std::string& csi_id,
                           const core::Why& why, async::Task<absl::Status> change) {
  if (mode != core::Mode::kOn) {
    if (mode == core::Mode::kOff) return;
    return Keep(csi_id, {why.cause, "only reporting, as configured: " + why.reason});
  }
  if (!snapshot.leads() || steward.finishing) return;
  Memory::Errand& errand = memory.errands[key];
  errand.last_wanted = snapshot.asked;
  if (!errand.error.empty()) {
    Keep(csi_id, {why.cause, "still trying (" + errand.error + "): " + why.reason});
  }
  if (errand.running) return;
  if (snapshot.asked < errand.not_before) {
    next_look = std::min(next_look, errand.not_before);
    return;
  }
  errand.running = true;
  steward.world.executor.Spawn(RunErrand(steward, memory, key, csi_id, why, std::move(change)));
}

bool ReconcilePass::IsRepairing(const std::string& key) const {
  const auto errand = memory.errands.lower_bound(key);
  for (auto at = errand; at != memory.errands.end() && at->first.starts_with(key); ++at) {
    if (at->second.running || snapshot.asked < at->second.not_before) return true;
  }
  return false;
}

void ReconcilePass::Keep(const std::string& csi_id, core::Notice notice, bool stuck) {
  findings[csi_id].push_back({std::move(notice), stuck});
}

std::string ReconcilePass::NodeName(const std::string& node_id) const {
  return swarm::NodeName(steward.ledger, snapshot, node_id);
}

void ReconcilePass::End() {
  std::erase_if(memory.sightings,
                [&](const auto& one) { return one.second.last < snapshot.asked; });
  std::erase_if(memory.errands, [&](const auto& one) {
    const Memory::Errand& errand = one.second;
    const absl::Time kept =
        std::min(errand.not_before, errand.last_wanted + 2 * kLongestErrandPause);
    return !errand.running && errand.last_wanted < snapshot.asked && kept < snapshot.asked;
  });
}

async::Task<absl::Status> TouchVolume(Api& api, std::string id) {
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(id);
  if (!volume.ok()) co_return volume.status();
  co_return co_await api.SetAvailability(*volume, volume->availability);
}

async::Task<absl::Status> Ask(std::function<Api::Done()> call) {
  const Api::Done done = call();
  co_return co_await done;
}

}  // namespace shim::swarm
