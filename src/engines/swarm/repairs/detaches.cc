#include "engines/swarm/repairs/detaches.h"

#include <algorithm>

#include "core/rules/attach.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

using core::Level;

// Swarm writes a call's outcome to its record only after the volume's other calls.
constexpr absl::Duration kRecordLag = absl::Seconds(2);
// A manager that is not the leader keeps an attachment this long after Swarm has dropped it, in
// case the leader ends before it has sent the detach.
constexpr absl::Duration kFollowerMemory = absl::Minutes(2);
// By then the new leader has seen what the old one attached.
constexpr absl::Duration kHandover = absl::Seconds(10);

void Adopt(ReconcilePass& pass, const Volume& volume, const Publication& publication) {
  const ClusterView& view = pass.view;
  const std::string csi_node = CsiIdOf(pass.ledger, view, publication.node_id);
  if (csi_node.empty() || IsNotedDetached(pass.ledger, volume, publication.node_id)) return;
  const core::Step* step = pass.ledger.Find(volume.csi_id, Level::kAttached, csi_node);
  if (step == nullptr || step->undone()) {
    if (publication.declined || (volume.untagged && publication.phase == Phase::kAttaching)) {
      // It was never attached, and Swarm will not clear it on a node that is removed.
      if (view.FindNode(publication.node_id) == nullptr)
        NoteDetached(pass.ledger, volume, publication.node_id);
      return;
    }
    // An attach that is pending on a removed node may have been made by an earlier leader.
    const bool listed = view.FindNode(publication.node_id) != nullptr;
    if ((publication.phase == Phase::kAttaching && listed) ||
        !pass.history.QuietSince(volume.csi_id, csi_node, view.asked - kRecordLag)) {
      return;
    }
    // With many volumes, Swarm is slow to collect the outcome of a detach that was deferred.
    if (publication.phase == Phase::kDetaching && step == nullptr && view.leads() &&
        view.NodeWithCsiId(csi_node) != nullptr &&
        !pass.history.QuietSince(volume.csi_id, csi_node, pass.ledger.sole_controller_since())) {
      return;
    }
    pass.ledger.Put(volume.csi_id, {.place = csi_node, .since = view.asked, .hearsay = true});
    if (listed && pass.state.connected < view.asked - kRecordLag) pass.state.connected.reset();
  }
  if (IsScratch(volume.name) && pass.ledger.Find(volume.csi_id)->name.empty())
    pass.ledger.Edit(volume.csi_id).name = volume.name;
  if (!kRecords.Has(pass.ledger, volume.csi_id))
    kRecords.Set(pass.ledger, volume.csi_id, volume.id);
}

// The config stays until the volume is detached, or Swarm's record names the node again.
void TakeOver(ReconcilePass& pass, const Handover& handover) {
  const auto& [config_id, csi_id, csi_node] = handover;
  if (!pass.view.leads() || !pass.ledger.IsKept()) return;
  const bool known = pass.ledger.Find(csi_id, Level::kAttached, csi_node) != nullptr;
  const Publication* mark = pass.view.FindMark(csi_id, csi_node);
  if (pass.view.RecordsOf(csi_id).empty()) {
    if (!pass.Lasted("no record " + config_id, absl::Minutes(5))) return;
  } else if (!pass.Lasted("taken " + config_id, absl::Nanoseconds(1))) {
    if (!known)
      pass.ledger.Put(csi_id, {.place = csi_node, .since = pass.view.asked, .hearsay = true});
    return;
  } else if (known && (mark == nullptr || mark->phase != Phase::kInUse || mark->declined)) {
    return;
  }
  pass.Repair("forget " + config_id, core::Mode::kOn, csi_id,
              {"handover", "removing the config that told of its attachment to node " + csi_node},
              Remove(pass.api, Kind::kConfig, config_id));
}

core::Repair HandOver(Api& api, core::Ledger& ledger, AttachKey key, core::Step step) {
  const absl::Status stored = co_await api.Store(Handover{"", key.csi_id, key.csi_node});
  if (!stored.ok()) co_return stored;
  const core::Step* now = ledger.Find(key.csi_id, Level::kAttached, key.csi_node);
  if (now != nullptr && *now == step) ledger.Drop(key.csi_id, Level::kAttached, key.csi_node);
  co_return core::Outcome::kChanged;
}

core::Repair DetachFreed(const core::AttachRule& attaches, core::Ledger& ledger, Api& api,
                         std::shared_ptr<const ClusterView> view, Candidate candidate,
                         core::Reason why) {
  const core::Answer answer =
      co_await attaches.DetachUnused(candidate.csi_id, candidate.csi_node, why);
  if (!answer.ok()) co_return OutcomeOf(answer);
  NoteSettled(ledger, *view, candidate);
  // Swarm's calls that were waiting for this may be pausing for minutes.
  const std::vector<const Volume*> records = view->RecordsOf(candidate.csi_id);
  for (const Volume* record : records) {
    if (!record->publications.empty()) (co_await TouchVolume(api, record->id)).IgnoreError();
  }
  co_return core::Outcome::kUnchanged;
}

// On a manager that is not the leader.
void Follow(ReconcilePass& pass, const AttachKey& key, core::Step step, const Verdict& verdict) {
  core::Ledger& ledger = pass.ledger;
  const std::string& csi_id = key.csi_id;
  const std::string pair = key.ToString();
  // A ledger that has missed writes no longer tells whose attach it was.
  const bool own = !step.hearsay || step.uncertain() ||
                   pass.state.attachments.Of(key).state == AttachState::kDropped;
  if (verdict.kind == Verdict::kWanted) {
    // The leader sends no detach for an attach that it declines, or may yet decline.
    const Publication* there = pass.view.FindMark(csi_id, step.place);
    if (there != nullptr && (there->phase == Phase::kAttaching || there->declined)) return;
    // The leader does not know that a lost attach may land after its detach.
    if (!own || ledger.Now() < step.may_land_until || !pass.Lasted("hand over " + pair, kHandover))
      return;
    step.Apply(core::StepEvent::kConfirmed);
    step.hearsay = true;
    return ledger.Put(csi_id, std::move(step));
  }
  if (pass.Lasted("forget " + pair, own ? absl::Hours(24) : kFollowerMemory)) {
    return ledger.Drop(csi_id, Level::kAttached, step.place);
  }
  if (!own || !pass.Lasted("doubt " + pair, kSettled)) return;
  if (!verdict.frees()) return pass.Keep(csi_id, verdict.notice, /*stuck=*/false);
  // Only the leader can order a detach against the next attach, and it must come after a lost one.
  if (ledger.Now() < step.may_land_until || !pass.services.operations.IsIdle(csi_id) ||
      pass.policy.repairs.detach != core::Mode::kOn)
    return;
  pass.RepairAnywhere(
      "handover " + pair, csi_id,
      {"handover", "telling the leader that it may be attached to node " + step.place +
                       ", as Swarm released it while the leader changed"},
      HandOver(pass.api, ledger, key, step));
}

// A manager forgets what it saw of a removed record, and must then forget that record too. A grant
// under the new record shows that the leader of the time had settled the old one.
void ForgetOldRecord(ReconcilePass& pass, const Volume& volume) {
  if (kRecords.Get(pass.ledger, volume.csi_id).value_or(volume.id) == volume.id) return;
  // The shim replaces only a record that no task uses.
  if (volume.replacement) return kRecords.Set(pass.ledger, volume.csi_id, volume.id);
  const std::vector<core::Step> steps = pass.ledger.Steps(volume.csi_id, Level::kAttached);
  if (!std::ranges::all_of(steps, &core::Step::hearsay)) return;
  if (pass.view.RecordsOf(volume.csi_id).size() == 1 && HasMovedOn(pass.view, volume)) {
    for (const core::Step& step : steps) {
      if (pass.view.FindMark(volume.csi_id, step.place) == nullptr)
        pass.ledger.Drop(volume.csi_id, Level::kAttached, step.place);
    }
  } else if (pass.view.leads() || !pass.Lasted("new record " + volume.id, kFollowerMemory)) {
    return;
  }
  kRecords.Set(pass.ledger, volume.csi_id, volume.id);
}

void Review(ReconcilePass& pass, const std::string& csi_id, const core::Step& step) {
  // It is deleted so soon after its release that another manager may not have seen that.
  if (step.hearsay && IsScratch(pass.ledger.Find(csi_id)->name) &&
      pass.view.RecordsOf(csi_id).empty() && pass.view.cluster.saved->empty() &&
      pass.Lasted("deleted " + csi_id, kSettled)) {
    return pass.ledger.Erase(csi_id);
  }
  const AttachKey pair = {csi_id, step.place};
  const Candidate candidate = {csi_id, step.place};
  const Verdict verdict = Judge(pass.ledger, pass.view, candidate);
  const std::string key = "detach " + pair.ToString();
  Attachments& attachments = pass.state.attachments;
  if (verdict.kind == Verdict::kWanted && attachments.Of(pair).state == AttachState::kDropped)
    attachments.Apply(pair, AttachEvent::kLapse);
  if (!pass.view.leads() && verdict.settles.empty()) return Follow(pass, pair, step, verdict);
  if (verdict.kind == Verdict::kWanted) return;
  if (verdict.kind == Verdict::kInDoubt) {
    if (pass.Lasted(key, kSettled)) pass.Keep(csi_id, verdict.notice);
    return;
  }
  // The core repeats the detach of a step that is undone.
  if (step.undone()) return;
  if (verdict.kind == Verdict::kDropped) {
    if (!pass.Lasted(key, kSettled)) return;
    // Also while the ledger's disk fails, so that the next leader is told of it.
    attachments.Apply(pair, AttachEvent::kDrop);
  }
  if (!pass.ledger.IsKept()) return;
  if (verdict.kind == Verdict::kDropped) {
    // A slow view shows what happened after it was asked for.
    const absl::Time seen =
        std::max(attachments.Of(pair).since, pass.state.scheduler.FirstFound(key));
    // Swarm skips detaches only while it is not connected, and a sentinel has to connect it first.
    std::optional<absl::Time>& connected = pass.state.connected;
    if (verdict.settles.empty() && connected < seen) connected.reset();
    if (!connected) return pass.Expect();
  }
  const core::Reason why =
      verdict.kind == Verdict::kGone
          ? core::Reason("node-gone", "detaching from node " + step.place + ", which is gone")
          : core::Reason("dropped-detach", "detaching from node " + step.place +
                                               ", which has let go, because Swarm sent no detach");
  pass.Repair(
      key, pass.policy.repairs.detach, csi_id, why,
      DetachFreed(pass.services.attaches, pass.ledger, pass.api, pass.shared_view, candidate, why));
}

}  // namespace

void ReconcileDetaches(ReconcilePass& pass) {
  const core::Ledger& ledger = pass.ledger;
  for (const Handover& handover : *pass.view.cluster.handovers) TakeOver(pass, handover);
  for (const Volume* volume : pass.view.volumes()) {
    ForgetOldRecord(pass, *volume);
    for (const Publication& publication : volume->publications) Adopt(pass, *volume, publication);
  }
  std::vector<std::pair<std::string, core::Step>> attached;
  for (const auto& [csi_id, volume] : ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level == Level::kAttached) attached.emplace_back(csi_id, step);
    }
  }
  pass.state.attachments.LapseIf(AttachState::kDropped, [&](const AttachKey& key, const auto&) {
    return ledger.Find(key.csi_id, Level::kAttached, key.csi_node) == nullptr;
  });
  for (const auto& [csi_id, step] : attached) {
    if (ledger.Find(csi_id) != nullptr) Review(pass, csi_id, step);
  }
}

void NoteSettled(core::Ledger& ledger, const ClusterView& view, const Candidate& candidate) {
  const Verdict verdict = Judge(ledger, view, candidate);
  for (const Volume* record : view.RecordsOf(candidate.csi_id)) {
    for (const std::string& node_id : verdict.settles) NoteDetached(ledger, *record, node_id);
  }
}

}  // namespace shim::swarm
