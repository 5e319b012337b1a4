#include "engines/swarm/repairs/detaches.h"

#include <algorithm>

#include "core/rules/attach.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

using core::Level;

// Swarm writes a call's outcome to its record only after the volume's other calls.
constexpr absl::Duration kRecordLag = absl::Seconds(2);
// The node itself makes up for a skipped attach when its stage fails, and gets the first go.
constexpr absl::Duration kNodesOwnTry = absl::Seconds(5);
// A manager that is not the leader keeps an attachment this long after Swarm has dropped it, in
// case the leader ends before it has sent the detach.
constexpr absl::Duration kFollowerMemory = absl::Minutes(2);
// By then the new leader has seen what the old one attached.
constexpr absl::Duration kHandover = absl::Seconds(10);

const Publication* FindPublication(const ClusterView& view, const std::string& csi_id,
                                   const std::string& csi_node) {
  const Node* node = view.NodeWithCsiId(csi_node);
  const std::vector<const Volume*> records = view.RecordsOf(csi_id);
  return node == nullptr || records.size() != 1 ? nullptr : records.front()->On(node->id);
}

bool AwaitsAttach(const ClusterView& view, const std::string& csi_id, const std::string& csi_node) {
  const Publication* there = FindPublication(view, csi_id, csi_node);
  return there != nullptr && there->phase == Phase::kAttaching;
}

core::Repair MakeUpAttach(const core::AttachRule& attaches, core::Request request, absl::Time asked,
                          core::Reason why) {
  const std::function<bool()> wanted = [&] {
    return attaches.ledger.Now() - asked <= core::kEvidenceLife &&
           attaches.history.QuietSince(request.volume_id, request.node_id, asked) &&
           OtherNodeHolding(attaches.ledger, nullptr, request, /*count_hearsay=*/true).empty();
  };
  const core::Answer answer = co_await attaches.AttachIf(request, why, wanted);
  co_return OutcomeOf(answer);
}

void Adopt(ReconcilePass& pass, const core::AttachRule& attaches, const Volume& volume,
           const Publication& publication) {
  const ClusterView& view = pass.view;
  const std::string csi_node = CsiIdOf(pass.ledger, view, publication.node_id);
  if (csi_node.empty() || IsNotedDetached(pass.ledger, volume, publication.node_id)) return;
  const core::Step* step = pass.ledger.Find(volume.csi_id, Level::kAttached, csi_node);
  if (step == nullptr || step->undone()) {
    if (publication.declined) {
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
    pass.ledger.Put(volume.csi_id, {.place = csi_node, .since = view.asked, .hearsay = true});
    step = pass.ledger.Find(volume.csi_id, Level::kAttached, csi_node);
    if (listed && pass.state.connected < view.asked - kRecordLag) pass.state.connected.reset();
  }
  if (!kRecords.Has(pass.ledger, volume.csi_id))
    kRecords.Set(pass.ledger, volume.csi_id, volume.id);

  if (!step->hearsay || publication.phase != Phase::kInUse || publication.has_context) return;
  const Task* user = view.UserOn(volume.id, publication.node_id);
  const Node* node = view.FindNode(publication.node_id);
  const std::string key = "attach " + volume.id + " " + publication.node_id;
  if (user == nullptr || node == nullptr || !node->up || !view.leads() ||
      !pass.Lasted(key, kNodesOwnTry) || !pass.state.connected ||
      view.ReachOf(volume, node->id) != Reach::kYes) {
    return;
  }
  const core::Reason why(
      "skipped-attach",
      "attaching to node " + node->name + ", because Swarm may have marked it published without");
  const core::Request attach = {.method = core::Method::kAttach,
                                .volume_id = volume.csi_id,
                                .node_id = csi_node,
                                .access = volume.access(),
                                .volume_context = volume.context};
  pass.Repair(key, pass.policy.repairs.attach, volume.csi_id, why,
              MakeUpAttach(attaches, attach, view.asked, why));
}

core::Repair DetachFreed(const core::AttachRule& attaches, core::Ledger& ledger, Api& api,
                         std::shared_ptr<const ClusterView> view, Attachment attachment,
                         core::Reason why) {
  const core::Answer answer =
      co_await attaches.DetachUnused(attachment.csi_id, attachment.csi_node, why);
  if (!answer.ok()) co_return OutcomeOf(answer);
  NoteSettled(ledger, *view, attachment);
  // Swarm's calls that were waiting for this may be pausing for minutes.
  const std::vector<const Volume*> records = view->RecordsOf(attachment.csi_id);
  for (const Volume* record : records) {
    if (!record->publications.empty()) (co_await TouchVolume(api, record->id)).IgnoreError();
  }
  co_return core::Outcome::kUnchanged;
}

std::set<std::string> DownTooLong(ReconcilePass& pass) {
  std::set<std::string> down;
  if (!pass.policy.node_gone_after) return down;
  for (const Node& node : *pass.view.cluster.nodes) down.insert(node.csi_id);
  for (const Node& node : *pass.view.cluster.nodes) {
    if (node.up) down.erase(node.csi_id);
  }
  std::erase_if(down, [&](const std::string& csi_node) {
    return !pass.Lasted("down " + csi_node, *pass.policy.node_gone_after);
  });
  return down;
}

// On a manager that is not the leader.
void Follow(ReconcilePass& pass, core::Tracer& tracer, const std::string& csi_id, core::Step step,
            bool wanted) {
  core::Ledger& ledger = pass.ledger;
  const std::string pair = csi_id + " " + step.place;
  // A ledger that has missed writes no longer tells whose attach it was.
  const bool own = !step.hearsay || step.uncertain() ||
                   pass.state.detaches_dropped.contains({csi_id, step.place});
  if (wanted) {
    // The leader sends no detach for an attach that it declines, or may yet decline.
    const Publication* there = FindPublication(pass.view, csi_id, step.place);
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
  const core::Reason why("handover", "this manager knew it as attached to node " + step.place +
                                         ", and Swarm released it as the leader changed, perhaps "
                                         "without a detach");
  // Only once, or two such nodes would take turns in the trace.
  if (!pass.Lasted("traced " + pair, absl::Nanoseconds(1))) tracer.Kept(csi_id, why);
  pass.Keep(csi_id,
            {why.cause, why.text,
             "if it is still attached, run on the leader: csi-shim release " + csi_id +
                 " --node-gone " + step.place},
            /*stuck=*/false);
}

// A follower forgets what it saw of a removed record, and must then forget that record too.
void ForgetOldRecord(ReconcilePass& pass, const Volume& volume) {
  const auto is_hearsay = [](const core::Step& step) { return step.hearsay; };
  if (!pass.view.leads() &&
      kRecords.Get(pass.ledger, volume.csi_id).value_or(volume.id) != volume.id &&
      std::ranges::all_of(pass.ledger.Steps(volume.csi_id, Level::kAttached), is_hearsay) &&
      pass.Lasted("new record " + volume.id, kFollowerMemory)) {
    kRecords.Set(pass.ledger, volume.csi_id, volume.id);
  }
}

void Review(ReconcilePass& pass, const core::AttachRule& attaches, const std::string& csi_id,
            const core::Step& step) {
  const Attachment attachment = {csi_id, step.place, pass.state.down_too_long.contains(step.place)};
  const Verdict verdict = Judge(pass.ledger, pass.view, attachment);
  const std::string key = "detach " + csi_id + " " + step.place;
  if (verdict.kind == Verdict::kWanted) pass.state.detaches_dropped.erase({csi_id, step.place});
  if (!pass.view.leads() && verdict.settles.empty()) {
    return Follow(pass, attaches.tracer, csi_id, step, verdict.kind == Verdict::kWanted);
  }
  if (verdict.kind == Verdict::kWanted) return;
  if (verdict.kind == Verdict::kInDoubt) {
    if (pass.Lasted(key, kSettled)) pass.Keep(csi_id, verdict.notice);
    return;
  }
  // The core repeats the detach of a step that is undone.
  if (step.undone() || !pass.ledger.IsKept()) return;
  if (verdict.kind == Verdict::kDropped) {
    if (!pass.Lasted(key, kSettled)) return;
    // A slow view shows what happened after it was asked for.
    const auto dropped =
        pass.state.detaches_dropped.try_emplace({csi_id, step.place}, pass.ledger.Now());
    const absl::Time seen = std::max(dropped.first->second, pass.state.scheduler.FirstFound(key));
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
  pass.Repair(key, pass.policy.repairs.detach, csi_id, why,
              DetachFreed(attaches, pass.ledger, pass.api, pass.shared_view, attachment, why));
}

}  // namespace

void ReconcileAttachments(ReconcilePass& pass, const core::AttachRule& attaches) {
  const core::Ledger& ledger = pass.ledger;
  pass.state.down_too_long = DownTooLong(pass);
  for (const Volume* volume : pass.view.volumes()) {
    ForgetOldRecord(pass, *volume);
    for (const Publication& publication : volume->publications)
      Adopt(pass, attaches, *volume, publication);
  }
  std::vector<std::pair<const std::string*, core::Step>> attached;
  for (const auto& [csi_id, volume] : ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level == Level::kAttached) attached.emplace_back(&csi_id, step);
    }
  }
  std::erase_if(pass.state.detaches_dropped, [&](const auto& entry) {
    return ledger.Find(entry.first.first, Level::kAttached, entry.first.second) == nullptr;
  });
  for (const auto& [csi_id, step] : attached) Review(pass, attaches, *csi_id, step);
}

std::string OtherNodeHolding(const core::Ledger& ledger, const ClusterView* view,
                             const core::Request& attach, bool count_hearsay) {
  if (!IsSingleNode(attach.access)) return "";
  const bool current = view != nullptr && view->asked > ledger.sole_controller_since();
  for (const core::Step& step : ledger.Steps(attach.volume_id, Level::kAttached)) {
    const bool settled = ledger.Now() >= step.may_land_until;
    if (step.place == attach.node_id || (step.undone() && settled)) continue;
    // Two nodes that both wait for their attach must not wait for each other. Neither mounts it.
    // But Swarm may be about to record an attach that has just succeeded.
    const bool in_doubt = (step.hearsay && ledger.Now() - step.since > core::kEvidenceLife) ||
                          (step.uncertain() && settled);
    if (in_doubt && current && AwaitsAttach(*view, attach.volume_id, step.place)) continue;
    if (!step.hearsay || count_hearsay) return step.place;
  }
  return "";
}

void NoteSettled(core::Ledger& ledger, const ClusterView& view, const Attachment& attachment) {
  const Verdict verdict = Judge(ledger, view, attachment);
  for (const Volume* record : view.RecordsOf(attachment.csi_id)) {
    for (const std::string& node_id : verdict.settles) NoteDetached(ledger, *record, node_id);
  }
}

}  // namespace shim::swarm
