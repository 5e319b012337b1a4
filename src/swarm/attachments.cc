#include "swarm/attachments.h"

#include <algorithm>

#include "core/attaching.h"
#include "swarm/nodes.h"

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

absl::Status StatusOf(const core::Answer& answer) { return {answer.code, answer.message}; }

bool IsBusy(const core::Steward& steward, const std::string& csi_id) {
  return !steward.lines.In(core::VolumeLine(csi_id)).empty();
}

flow::Task<absl::Status> MakeUpAttach(core::Steward& steward, core::Request request,
                                      absl::Time asked, core::Why why) {
  const std::string& id = request.volume_id;
  why.still_holds = [&] {
    return steward.Now() - asked <= core::kEvidenceLife &&
           steward.QuietSince(id, request.node_id, asked) &&
           (!IsSingleNode(request.access) ||
            OtherNodeHolding(steward, id, request.node_id, true).empty());
  };
  core::Turn turn(steward, request, core::Origin::kShim);
  co_await turn.Wait();
  const core::Answer answer = co_await steward.Send(turn, request, why);
  // The call is in the trace already.
  co_return answer.ok() ? absl::CancelledError("") : StatusOf(answer);
}

void Adopt(Round& round, const Volume& volume, const Publication& publication) {
  core::Steward& steward = round.steward;
  const Survey& survey = round.survey;
  const std::string csi_node = CsiIdOf(steward.book, survey, publication.node_id);
  if (csi_node.empty() || IsNotedDetached(steward.book, volume, publication.node_id)) return;
  const core::Step* step = steward.book.Find(volume.csi_id, State::kAttached, csi_node);
  if (step == nullptr || step->undone) {
    // An attach that is pending on a removed node may have been made by an earlier leader.
    const bool listed = survey.FindNode(publication.node_id) != nullptr;
    if ((publication.phase == Phase::kAttaching && listed) || IsBusy(steward, volume.csi_id) ||
        !steward.QuietSince(volume.csi_id, csi_node, survey.asked - kRecordLag)) {
      return;
    }
    steward.book.Put(volume.csi_id, {.place = csi_node, .since = survey.asked, .hearsay = true});
    step = steward.book.Find(volume.csi_id, State::kAttached, csi_node);
    if (listed && round.memory.connected < survey.asked - kRecordLag)
      round.memory.connected.reset();
  }
  NoteRecord(steward.book, volume);

  if (!step->hearsay || publication.phase != Phase::kInUse || publication.has_context) return;
  const Task* user = survey.UserOn(volume.id, publication.node_id);
  const Node* node = survey.FindNode(publication.node_id);
  const std::string key = "attach " + volume.id + " " + publication.node_id;
  if (user == nullptr || node == nullptr || !node->up || !survey.leads() ||
      !round.Lasted(key, kNodesOwnTry) || !round.memory.connected) {
    return;
  }
  const core::Why why("skipped-attach", "attaching to node " + node->name +
                                            ", because Swarm may have marked it published without");
  const core::Request attach = {.method = core::Method::kAttach,
                                .volume_id = volume.csi_id,
                                .node_id = csi_node,
                                .access = volume.access(),
                                .volume_context = volume.context};
  round.Repair(key, steward.policy.repairs.attach, volume.csi_id, why,
               MakeUpAttach(steward, attach, survey.asked, why));
}

flow::Task<absl::Status> DetachFreed(core::Steward& steward, Api& api,
                                     std::shared_ptr<const Survey> survey, Attachment attachment,
                                     core::Why why) {
  const absl::Status confirmed = co_await Confirm(steward.book, api, survey, attachment);
  if (!confirmed.ok()) co_return confirmed;
  const core::Answer answer = co_await core::DetachUnused(steward, attachment.csi_id,
                                                          attachment.csi_node, survey->asked, why);
  if (!answer.ok()) co_return StatusOf(answer);
  NoteSettled(steward.book, *survey, attachment);
  // Any update makes Swarm retry at once the calls that were waiting for this.
  const std::vector<const Volume*> records = survey->RecordsOf(attachment.csi_id);
  for (const Volume* record : records) {
    if (record->publications.empty()) continue;
    const absl::StatusOr<Volume> volume = co_await api.InspectVolume(record->id);
    if (volume.ok()) (co_await api.SetAvailability(*volume, volume->availability)).IgnoreError();
  }
  co_return absl::CancelledError("");
}

bool IsDownTooLong(Round& round, const std::string& csi_node) {
  const std::optional<absl::Duration>& limit = round.steward.policy.node_gone_after;
  if (!limit) return false;
  bool down = false;
  for (const Node& node : *round.survey.cluster.nodes) {
    if (node.csi_id != csi_node) continue;
    if (node.up) return false;
    down = true;
  }
  return down && round.Lasted("down " + csi_node, *limit);
}

void Review(Round& round, const std::string& csi_id, const core::Step& step) {
  core::Steward& steward = round.steward;
  const Attachment attachment = {csi_id, step.place, IsDownTooLong(round, step.place)};
  const Verdict verdict = Judge(steward.book, round.survey, attachment);
  if (verdict.kind == Verdict::kWanted) return;
  const std::string key = "detach " + csi_id + " " + step.place;
  if (!round.survey.leads() && verdict.settles.empty()) {
    if (round.Lasted(key, kFollowerMemory)) steward.book.Drop(csi_id, State::kAttached, step.place);
    return;
  }
  if (verdict.kind == Verdict::kInDoubt) {
    if (round.Lasted(key, kSettled)) round.Keep(csi_id, verdict.notice);
    return;
  }
  // The core repeats the detach of a step that is undone.
  if (step.undone || !steward.book.IsKept()) return;
  if (verdict.kind == Verdict::kDropped) {
    if (!round.Lasted(key, kSettled)) return;
    // Swarm skips detaches only while it is not connected. Until it is, it may also mark the volume
    // published again without a call that would queue behind this one.
    Memory& memory = round.memory;
    if (verdict.settles.empty() && memory.connected < memory.sightings.at(key).first) {
      memory.connected.reset();
    }
    if (!memory.connected) return round.Expect();
  }
  const core::Why why =
      verdict.kind == Verdict::kGone
          ? core::Why("node-gone", "detaching from node " + step.place + ", which is gone")
          : core::Why("dropped-detach", "detaching from node " + step.place +
                                            ", which has let go, because Swarm sent no detach");
  round.Repair(key, steward.policy.repairs.detach, csi_id, why,
               DetachFreed(steward, round.api, round.shared_survey, attachment, why));
}

}  // namespace

void TendAttachments(Round& round) {
  core::Book& book = round.steward.book;
  ForgetUnattachedRecords(book);
  for (const Volume* volume : round.survey.volumes()) {
    for (const Publication& publication : volume->publications) Adopt(round, *volume, publication);
  }
  std::vector<std::pair<const std::string*, core::Step>> attached;
  for (const auto& [csi_id, volume] : book.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.state == State::kAttached) attached.emplace_back(&csi_id, step);
    }
  }
  for (const auto& [csi_id, step] : attached) Review(round, *csi_id, step);
}

std::string OtherNodeHolding(const core::Steward& steward, const std::string& csi_id,
                             const std::string& csi_node, bool count_hearsay) {
  for (const core::Step& step : steward.book.Steps(csi_id, State::kAttached)) {
    if (step.place == csi_node || (step.hearsay && !count_hearsay)) continue;
    if (!step.undone || steward.Now() < step.may_land_until) return step.place;
  }
  return "";
}

void NoteSettled(core::Book& book, const Survey& survey, const Attachment& attachment) {
  const Verdict verdict = Judge(book, survey, attachment);
  for (const Volume* record : survey.RecordsOf(attachment.csi_id)) {
    for (const std::string& node_id : verdict.settles) NoteDetached(book, *record, node_id);
  }
}

}  // namespace shim::swarm
