#include "engines/swarm/attachments.h"

#include <algorithm>

#include "core/rules/attach.h"
#include "engines/swarm/notes.h"

namespace shim::swarm {
namespace {

using core::State;

// Swarm writes a call's outcome to its record only after the volume's other calls.
constexpr absl::Duration kRecordLag = absl::Seconds(2);
// The node itself makes up for a skipped attach when its stage fails, and gets the first go.
constexpr absl::Duration kNodesOwnTry = absl::Seconds(5);
// A manager that is not the leader keeps an attachment this long after Swarm has dropped it, in
// case the leader ends before it has sent the detach.
constexpr absl::Duration kFollowerMemory = absl::Minutes(2);
// By then the new leader has seen what the old one attached.
constexpr absl::Duration kHandover = absl::Seconds(10);

absl::Status StatusOf(const core::Answer& answer) { return {answer.code, answer.message}; }

bool AwaitsAttach(const ClusterSnapshot& snapshot, const std::string& csi_id,
                  const std::string& csi_node) {
  const Node* node = snapshot.NodeWithCsiId(csi_node);
  const std::vector<const Volume*> records = snapshot.RecordsOf(csi_id);
  if (node == nullptr || records.size() != 1) return false;
  const Publication* there = records.front()->On(node->id);
  return there != nullptr && there->phase == Phase::kAttaching;
}

async::Task<absl::Status> MakeUpAttach(core::Steward& steward, core::Request request,
                                       absl::Time asked, core::Why why) {
  const std::string& id = request.volume_id;
  why.still_holds = [&] {
    return steward.Now() - asked <= core::kEvidenceLife &&
           steward.QuietSince(id, request.node_id, asked) &&
           OtherNodeHolding(steward, nullptr, request, /*count_hearsay=*/true).empty();
  };
  core::Operation operation(steward, request, core::Origin::kShim);
  co_await operation.Wait();
  const core::Answer answer = co_await steward.Send(operation, request, why);
  // The call is in the trace already.
  co_return answer.ok() ? absl::CancelledError("") : StatusOf(answer);
}

void Adopt(ReconcilePass& pass, const Volume& volume, const Publication& publication) {
  core::Steward& steward = pass.steward;
  const ClusterSnapshot& snapshot = pass.snapshot;
  const std::string csi_node = CsiIdOf(steward.ledger, snapshot, publication.node_id);
  if (csi_node.empty() || IsNotedDetached(steward.ledger, volume, publication.node_id)) return;
  const core::Step* step = steward.ledger.Find(volume.csi_id, State::kAttached, csi_node);
  if (step == nullptr || step->undone) {
    // An attach that is pending on a removed node may have been made by an earlier leader.
    const bool listed = snapshot.FindNode(publication.node_id) != nullptr;
    if ((publication.phase == Phase::kAttaching && listed) ||
        !steward.QuietSince(volume.csi_id, csi_node, snapshot.asked - kRecordLag)) {
      return;
    }
    steward.ledger.Put(volume.csi_id,
                       {.place = csi_node, .since = snapshot.asked, .hearsay = true});
    step = steward.ledger.Find(volume.csi_id, State::kAttached, csi_node);
    if (listed && pass.memory.connected < snapshot.asked - kRecordLag)
      pass.memory.connected.reset();
  }
  NoteRecord(steward.ledger, volume);

  if (!step->hearsay || publication.phase != Phase::kInUse || publication.has_context) return;
  const Task* user = snapshot.UserOn(volume.id, publication.node_id);
  const Node* node = snapshot.FindNode(publication.node_id);
  const std::string key = "attach " + volume.id + " " + publication.node_id;
  if (user == nullptr || node == nullptr || !node->up || !snapshot.leads() ||
      !pass.Lasted(key, kNodesOwnTry) || !pass.memory.connected) {
    return;
  }
  const core::Why why("skipped-attach", "attaching to node " + node->name +
                                            ", because Swarm may have marked it published without");
  const core::Request attach = {.method = core::Method::kAttach,
                                .volume_id = volume.csi_id,
                                .node_id = csi_node,
                                .access = volume.access(),
                                .volume_context = volume.context};
  pass.Repair(key, steward.policy.repairs.attach, volume.csi_id, why,
              MakeUpAttach(steward, attach, snapshot.asked, why));
}

async::Task<absl::Status> DetachFreed(core::Steward& steward, Api& api,
                                      std::shared_ptr<const ClusterSnapshot> snapshot,
                                      Attachment attachment, core::Why why) {
  const absl::Status confirmed = co_await Confirm(steward.ledger, api, snapshot, attachment);
  if (!confirmed.ok()) co_return confirmed;
  const core::Answer answer = co_await core::DetachUnused(
      steward, attachment.csi_id, attachment.csi_node, snapshot->asked, why);
  if (!answer.ok()) co_return StatusOf(answer);
  NoteSettled(steward.ledger, *snapshot, attachment);
  // Swarm's calls that were waiting for this may be pausing for minutes.
  const std::vector<const Volume*> records = snapshot->RecordsOf(attachment.csi_id);
  for (const Volume* record : records) {
    if (!record->publications.empty()) (co_await TouchVolume(api, record->id)).IgnoreError();
  }
  co_return absl::CancelledError("");
}

bool IsDownTooLong(ReconcilePass& pass, const std::string& csi_node) {
  const std::optional<absl::Duration>& limit = pass.steward.policy.node_gone_after;
  if (!limit) return false;
  bool down = false;
  for (const Node& node : *pass.snapshot.cluster.nodes) {
    if (node.csi_id != csi_node) continue;
    if (node.up) return false;
    down = true;
  }
  return down && pass.Lasted("down " + csi_node, *limit);
}

// On a manager that is not the leader.
void Follow(ReconcilePass& pass, const std::string& csi_id, core::Step step, bool wanted) {
  core::Ledger& ledger = pass.steward.ledger;
  const std::string pair = csi_id + " " + step.place;
  const bool own = !step.hearsay && !step.undone;
  if (wanted) {
    if (!own || !pass.Lasted("hand over " + pair, kHandover)) return;
    step.hearsay = true;
    return ledger.Put(csi_id, std::move(step));
  }
  if (pass.Lasted("forget " + pair, own ? absl::Hours(24) : kFollowerMemory)) {
    return ledger.Drop(csi_id, State::kAttached, step.place);
  }
  if (!own || !pass.Lasted("doubt " + pair, kSettled)) return;
  const core::Why why("handover", "this manager attached it to node " + step.place +
                                      ", and Swarm released it as the leader changed, perhaps "
                                      "without a detach");
  pass.steward.Keep(csi_id, why);
  pass.Keep(csi_id,
            {why.cause, why.reason,
             "if it is still attached, run on the leader: csi-shim release " + csi_id +
                 " --node-gone " + step.place},
            /*stuck=*/false);
}

void Review(ReconcilePass& pass, const std::string& csi_id, const core::Step& step) {
  core::Steward& steward = pass.steward;
  const Attachment attachment = {csi_id, step.place, IsDownTooLong(pass, step.place)};
  const Verdict verdict = Judge(steward.ledger, pass.snapshot, attachment);
  const std::string key = "detach " + csi_id + " " + step.place;
  if (!pass.snapshot.leads() && verdict.settles.empty()) {
    return Follow(pass, csi_id, step, verdict.kind == Verdict::kWanted);
  }
  if (verdict.kind == Verdict::kWanted) return;
  if (verdict.kind == Verdict::kInDoubt) {
    if (pass.Lasted(key, kSettled)) pass.Keep(csi_id, verdict.notice);
    return;
  }
  // The core repeats the detach of a step that is undone.
  if (step.undone || !steward.ledger.IsKept()) return;
  if (verdict.kind == Verdict::kDropped) {
    if (!pass.Lasted(key, kSettled)) return;
    // Swarm skips detaches only while it is not connected. Until it is, it may also mark the volume
    // published again without a call that would queue behind this one.
    Memory& memory = pass.memory;
    if (verdict.settles.empty() && memory.connected < memory.sightings.at(key).first) {
      memory.connected.reset();
    }
    if (!memory.connected) return pass.Expect();
  }
  const core::Why why =
      verdict.kind == Verdict::kGone
          ? core::Why("node-gone", "detaching from node " + step.place + ", which is gone")
          : core::Why("dropped-detach", "detaching from node " + step.place +
                                            ", which has let go, because Swarm sent no detach");
  pass.Repair(key, steward.policy.repairs.detach, csi_id, why,
              DetachFreed(steward, pass.api, pass.shared_snapshot, attachment, why));
}

}  // namespace

void ReconcileAttachments(ReconcilePass& pass) {
  core::Ledger& ledger = pass.steward.ledger;
  ForgetUnattachedRecords(ledger);
  for (const Volume* volume : pass.snapshot.volumes()) {
    for (const Publication& publication : volume->publications) Adopt(pass, *volume, publication);
  }
  std::vector<std::pair<const std::string*, core::Step>> attached;
  for (const auto& [csi_id, volume] : ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.state == State::kAttached) attached.emplace_back(&csi_id, step);
    }
  }
  for (const auto& [csi_id, step] : attached) Review(pass, *csi_id, step);
}

std::string OtherNodeHolding(const core::Steward& steward, const ClusterSnapshot* snapshot,
                             const core::Request& attach, bool count_hearsay) {
  if (!IsSingleNode(attach.access)) return "";
  const bool current = snapshot != nullptr && snapshot->asked > steward.sole_controller_since;
  for (const core::Step& step : steward.ledger.Steps(attach.volume_id, State::kAttached)) {
    const bool settled = steward.Now() >= step.may_land_until;
    if (step.place == attach.node_id || (step.undone && settled)) continue;
    // Two nodes that both wait for their attach must not wait for each other. Neither mounts it.
    const bool in_doubt = step.hearsay || (step.uncertain && settled);
    if (in_doubt && current && AwaitsAttach(*snapshot, attach.volume_id, step.place)) continue;
    if (!step.hearsay || count_hearsay) return step.place;
  }
  return "";
}

void NoteSettled(core::Ledger& ledger, const ClusterSnapshot& snapshot,
                 const Attachment& attachment) {
  const Verdict verdict = Judge(ledger, snapshot, attachment);
  for (const Volume* record : snapshot.RecordsOf(attachment.csi_id)) {
    for (const std::string& node_id : verdict.settles) NoteDetached(ledger, *record, node_id);
  }
}

}  // namespace shim::swarm
