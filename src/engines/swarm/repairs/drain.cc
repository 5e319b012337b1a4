#include "engines/swarm/repairs/drain.h"

#include <algorithm>

namespace shim::swarm {
namespace {

// A holder is placed, and Swarm gives it the volume, well within this time.
constexpr absl::Duration kHolderPatience = absl::Seconds(3);

// That node will not mount it, whatever Swarm's record says.
bool IsVoid(const ClusterView& view, const Volume& volume, const Publication& mark) {
  return mark.declined || view.ReachOf(volume, mark.node_id) == Reach::kNo;
}

// A task that cannot start, and keeps the volume from those that could. A new leader counts global
// tasks too, until they are replaced. Null unless no task can start at all.
const Task* TaskInTheWay(const ClusterView& view, const Volume& volume) {
  const Task* found = nullptr;
  for (const Publication& mark : volume.publications) {
    if (mark.phase == Phase::kAttaching || view.FindNode(mark.node_id) == nullptr) continue;
    if (!IsVoid(view, volume, mark)) return nullptr;
    const Task* user = view.UserOn(volume.id, mark.node_id);
    // A replicated task in the wrong zone is moved instead.
    if (user != nullptr && mark.phase == Phase::kInUse && (mark.declined || user->slot == 0))
      found = user;
  }
  const std::vector<Use>& uses = view.UsesOf(volume.id);
  const auto runs = [](const Use& use) { return use.task->progress == Progress::kRunning; };
  const auto never_will = [&](const Use& use) {
    return use.task->slot == 0 && view.ReachOf(volume, use.task->node_id) == Reach::kNo;
  };
  if (!uses.empty() && std::ranges::all_of(uses, never_will) && !view.WaitingFor(volume).empty())
    found = uses.front().task;
  return std::ranges::any_of(uses, runs) ? nullptr : found;
}

const Task* StrandedTask(const ClusterView& view, const Volume& volume) {
  if (const Task* task = TaskInTheWay(view, volume)) return task;
  const std::vector<Use>& uses = view.UsesOf(volume.id);
  const auto is_live = [&](const Publication& one) {
    const bool futile =
        one.phase == Phase::kAttaching &&
        (view.UserOn(volume.id, one.node_id) == nullptr || IsVoid(view, volume, one));
    return view.FindNode(one.node_id) != nullptr && !futile;
  };
  const auto waits = [&](const Use& use) {
    return !use.task->holder && use.task->wanted && use.task->progress == Progress::kAssigned;
  };
  if (uses.empty() || !std::ranges::all_of(uses, waits) ||
      std::ranges::any_of(volume.publications, is_live)) {
    return nullptr;
  }
  // A new leader counts global tasks too, and may then keep their holder out.
  const bool holder_waits = !view.HoldersOf(volume.id).empty();
  const bool no_room =
      volume.sharing == Sharing::kNone && std::ranges::any_of(uses, &Use::reserves);
  const auto stranded = std::ranges::find_if(uses, [&](const Use& use) {
    return volume.On(use.task->node_id) == nullptr &&
           view.ReachOf(volume, use.task->node_id) != Reach::kNo;
  });
  return (no_room || holder_waits) && stranded != uses.end() ? stranded->task : nullptr;
}

// The drain fails if the record has changed, as it would have before any task could start.
async::Task<absl::Status> DrainBriefly(Api& api, Volume volume) {
  const absl::Status drained = co_await api.SetAvailability(volume, Availability::kDrain);
  if (!drained.ok()) co_return drained;
  const absl::StatusOr<Volume> now = co_await api.InspectVolume(volume.id);
  if (!now.ok()) co_return now.status();
  co_return co_await api.SetAvailability(*now, Availability::kActive);
}

// Each drain makes new tasks, which look stranded for a moment.
bool HasWaited(ReconcilePass& pass, const Volume& volume, const Task& task) {
  const bool counted = volume.sharing == Sharing::kNone && task.slot != 0;
  return pass.Lasted("alone " + task.id, counted ? kSettled : kHolderPatience);
}

bool Begin(ReconcilePass& pass, const Volume& volume) {
  const Task* task = StrandedTask(pass.view, volume);
  if (task == nullptr || volume.availability != Availability::kActive) return false;
  if (HasWaited(pass, volume, *task)) {
    SaveRecord(pass, volume, pass.policy.repairs.wake,
               {"wake", "saving Swarm's record of " + volume.name +
                            ", which it does not publish for " + pass.view.NameOf(*task)});
  }
  return true;
}

bool Proceed(const SavedRecord& record, const Volume& volume) {
  ReconcilePass& pass = record.pass;
  const Task* task = StrandedTask(pass.view, volume);
  if (task == nullptr || volume.availability != Availability::kActive ||
      !HasWaited(pass, volume, *task)) {
    return false;
  }
  pass.Repair(record.key + " drain", pass.policy.repairs.wake, volume.csi_id,
              {"wake", "draining " + volume.name + " for a moment, so that Swarm replaces " +
                           pass.view.NameOf(*task) + ", for which it does not publish it"},
              core::Change(DrainBriefly(pass.api, volume)));
  return true;
}

}  // namespace

const RecordRepair kDrainVolume = {Begin, Proceed};

}  // namespace shim::swarm
