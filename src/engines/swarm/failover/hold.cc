#include "engines/swarm/failover/hold.h"

#include "engines/swarm/failover/outages.h"

namespace shim::swarm {
namespace {

// More than the managers need to note a saved record, so that its replacement need not wait.
constexpr absl::Duration kLead = absl::Seconds(8);

enum class Need { kNothing, kSave, kPause, kDrain };

// Readers are stopped only for a task that waits, and a writer never.
bool MayStopUsers(const ClusterView& view, const Volume& volume) {
  const std::vector<Use>& uses = view.UsesOf(volume.id);
  bool readers = false;
  bool awaited = !view.WaitingFor(volume).empty();
  for (const Use& use : uses) {
    if (use.task->holder) continue;
    const Publication* mark = volume.On(use.task->node_id);
    const bool has_it = use.task->has_started() || (mark != nullptr && mark->granted);
    if (has_it && use.writes) return false;
    (has_it ? readers : awaited) = true;
  }
  return !uses.empty() && (!readers || awaited);
}

Need NeedOf(ReconcilePass& pass, const Volume& volume) {
  const ClusterView& view = pass.view;
  Need need = Need::kNothing;
  const std::vector<const Node*> away = AwayNodesOf(view, volume);
  for (const Node* node : away) {
    const core::Prospect prospect = ProspectOf(view, pass.ledger, volume, *node);
    if (prospect.due_in > kLead) continue;
    need = std::max(need, prospect.due() ? Need::kPause : Need::kSave);
    pass.next_poll = std::min(pass.next_poll, view.asked + std::max(prospect.due_in, kSettled / 3));
  }
  for (const core::Failover& failover : *view.cluster.failovers) {
    if (failover.volume_id != volume.csi_id || failover.over() ||
        failover.state == core::Failover::State::kAsked ||
        view.FindNode(failover.node_id) == nullptr || !IsBoundTo(view, volume, failover.node_id)) {
      continue;
    }
    // Swarm frees the volume on a node that is back, unless the operator has let a task have it.
    const auto stays = [&](const Use& use) {
      return use.task->node_id == failover.node_id && use.task->wanted;
    };
    if (std::ranges::any_of(view.UsesOf(volume.id), stays)) continue;
    const bool in_the_way =
        view.IsFenced(volume.id, failover.node_id) && away.empty() && MayStopUsers(view, volume);
    need = std::max(need, in_the_way ? Need::kDrain : Need::kPause);
  }
  return need;
}

bool Begin(ReconcilePass& pass, const Volume& volume) {
  if (NeedOf(pass, volume) == Need::kNothing) return false;
  SaveRecord(pass, volume, pass.policy.repairs.replace,
             {"failover", "saving Swarm's record of " + volume.name + ", for its failover"});
  return true;
}

bool Proceed(const SavedRecord& record, const Volume& volume) {
  ReconcilePass& pass = record.pass;
  const Need need = NeedOf(pass, volume);
  if (need < Need::kPause) {
    // One list that leaves a node, a task or a failover out must not end the pause.
    if (volume.availability == record.saved.availability) return need == Need::kSave;
    return !volume.publications.empty() && !pass.Lasted(record.key + " free", kSettled);
  }
  if (volume.availability == Availability::kActive) {
    record.Set("pausing it for its failover", volume, Availability::kPause);
  } else if (need == Need::kDrain && volume.availability != Availability::kDrain &&
             pass.Lasted(record.key + " in the way", kSettled)) {
    record.Set("draining it, as Swarm admits no next writer beside a fenced node's task", volume,
               Availability::kDrain);
  }
  return true;
}

}  // namespace

const RecordRepair kHoldForFailover = {Begin, Proceed};

}  // namespace shim::swarm
