#include "engines/nomad/node_leases.h"

#include "base/text.h"

namespace shim::nomad {
namespace {

using core::Method;
using core::State;

constexpr absl::Duration kLeasePoll = absl::Seconds(1);
// Long enough for an election among Nomad's servers.
constexpr absl::Duration kStorePatience = absl::Seconds(2);
constexpr absl::Duration kStoreRetry = absl::Milliseconds(250);
constexpr absl::Duration kDeclarationLife = absl::Minutes(1);
constexpr absl::Duration kDetachFreshness = absl::Seconds(2);
// Longer than the longest pause between Nomad's retries.
constexpr absl::Duration kRetryWindow = absl::Minutes(2);

// In the ledger, while the store does not know of an attach.
std::string UnnotedKey(const std::string& volume_id, const std::string& node) {
  return "unnoted " + Key(volume_id) + " " + Key(node);
}

}  // namespace

async::Task<absl::Status> NodeLeases::Begin(core::Operation& operation,
                                            const core::Request& request) {
  operation.waits_for = "its node's lease";
  if (const auto last = visits_.find(request.node_id); last != visits_.end()) {
    const async::Future<> over = last->second->over;
    co_await over;
  }
  const auto visit = std::make_shared<Visit>(link_, link_.paths().Lease(request.node_id));
  visits_[request.node_id] = visit;

  const absl::Time began = link_.Now();
  const absl::Time limit = began + link_.steward.policy.call_timeout + Lease::kLife;
  const std::function<bool()> wanted = [&] {
    return !operation.IsUnwanted() && link_.Now() < limit;
  };
  const bool was_sound = link_.Trouble(Need::kLeases).ok();
  absl::Status taken = link_.Trouble(Need::kLeases);
  if (link_.deployment.plugin.empty())
    taken = absl::FailedPreconditionError("the plugin has no ID yet");
  while (!link_.IsStalled() && !link_.deployment.plugin.empty()) {
    taken = co_await visit->lease.Take(wanted, kLeasePoll);
    if (!absl::IsUnavailable(taken) || !was_sound || link_.Now() - began > kStorePatience) break;
    co_await async::Sleep(kStoreRetry);
  }
  if (operation.IsUnwanted()) co_return absl::OkStatus();
  if (taken.ok()) co_await ReadNote(request, *visit);

  if (request.method == Method::kAttach) {
    co_await NoteAttach(request, *visit);
    co_return absl::OkStatus();
  }
  if (operation.origin == core::Origin::kShim || operation.request.method != Method::kDetach) {
    if (!taken.ok()) co_return base::Within("not detached without its node's lease", taken);
    co_return co_await VetOwnDetach(operation, request, *visit);
  }
  co_return co_await VetNomadsDetach(operation, request);
}

async::Task<absl::Status> NodeLeases::VetNomadsDetach(const core::Operation& operation,
                                                      const core::Request& request) {
  const core::Mode guard = link_.steward.policy.repairs.guard;
  if (guard == core::Mode::kOff) co_return absl::OkStatus();
  const auto occupant = co_await FindOccupant(link_, watcher_, request.volume_id, request.node_id);
  absl::Status objection;
  if (!occupant.ok()) {
    objection = CheckStillMeant(operation, request);
  } else if (occupant->has_value()) {
    objection = absl::FailedPreconditionError(
        "not detached while " + Mention((*occupant)->allocation) + " uses it on that node");
  }
  if (objection.ok()) {
    doubted_.erase({request.volume_id, request.node_id});
    co_return objection;
  }
  const core::Why why("guard", base::Why(objection));
  co_return link_.steward.May(guard, request.volume_id, why) ? objection : absl::OkStatus();
}

// A controller that has lost the API may be cut off, while Nomad attaches the volume anew through
// another. Only a controller that Nomad still reaches gets the retry.
absl::Status NodeLeases::CheckStillMeant(const core::Operation& operation,
                                         const core::Request& request) {
  const absl::Time now = link_.Now();
  const bool had_api = !watcher_.snapshot()->nodes.empty();
  if (!had_api || now - operation.since < kDetachFreshness) return absl::OkStatus();
  std::erase_if(doubted_, [&](const auto& entry) { return now - entry.second > kRetryWindow; });
  const absl::Time refused =
      doubted_.try_emplace({request.volume_id, request.node_id}, now).first->second;
  if (operation.since >= refused) return absl::OkStatus();
  return absl::UnavailableError(
      "not detached until Nomad asks again: the call has waited, and its API does not answer");
}

async::Task<> NodeLeases::ReadNote(const core::Request& request, Visit& visit) {
  const Block at_once;
  const auto read = co_await link_.api.ReadVariable(
      link_.paths().Attachment(request.volume_id, request.node_id), at_once);
  if (!read.ok()) co_return;
  if (read->index == 0) visit.note = {.volume_id = request.volume_id, .node = request.node_id};
  if (const auto note = DecodeAttachment(*read); note.ok()) visit.note = *note;
}

async::Task<> NodeLeases::NoteAttach(const core::Request& request, Visit& visit) {
  if (visit.note) {
    Attachment& note = *visit.note;
    const std::shared_ptr<const ClusterSnapshot> snapshot = watcher_.snapshot();
    absl::StatusOr<Nodes> newer = absl::NotFoundError("");
    if (watcher_.MembershipOf(snapshot->nodes).WithCsiId(note.node) == nullptr) {
      newer = co_await watcher_.ListNodes(std::vector<std::string>());
    }
    const Node* node =
        watcher_.MembershipOf(newer.ok() ? *newer : snapshot->nodes).WithCsiId(note.node);
    if (node != nullptr) note.node_id = node->id;
    note.settled = false;
    note.secret_names = request.secret_names;
    const auto written = co_await link_.api.WriteVariable(
        link_.paths().Attachment(note.volume_id, note.node), Encode(note), note.index);
    note.index = written.value_or(0);
    if (!written.ok()) visit.note.reset();
  }
  std::optional<std::string> unnoted;
  if (!visit.note) unnoted = "";
  link_.steward.ledger.Note(UnnotedKey(request.volume_id, request.node_id), unnoted);
}

async::Task<absl::Status> NodeLeases::VetOwnDetach(const core::Operation& operation,
                                                   const core::Request& request, Visit& visit) {
  const auto evidence = co_await GatherEvidence(link_, watcher_, request.volume_id);
  if (!evidence.ok()) co_return evidence.status();
  std::erase_if(declared_, [&](const auto& word) { return word.second.second < link_.Now(); });
  const auto word = declared_.find(operation.request.volume_id);
  const Membership members =
      watcher_.MembershipOf(evidence->nodes, word == declared_.end() ? "" : word->second.first);
  const absl::Status unused =
      co_await CheckUnused(link_, members, evidence->state, request.node_id);
  if (!unused.ok()) co_return unused;

  const Node* node = members.WithCsiId(request.node_id);
  const core::Volume* here = link_.steward.ledger.Find(request.volume_id);
  if (node != nullptr && node->id == link_.own_node_id && here != nullptr &&
      core::StateOf(*here) >= State::kStaged) {
    co_return absl::FailedPreconditionError("it is still mounted on this node");
  }
  if (!visit.lease.IsHeld()) co_return absl::AbortedError("its node's lease has run out");
  // The note is all that ties a claim to a gone node, and says which secrets the volume has.
  visit.keep_note = visit.note && IsClaimed(evidence->state, *visit.note, evidence->nodes) &&
                    !evidence->nodes.contains(visit.note->node_id);
  co_return absl::OkStatus();
}

void NodeLeases::End(const core::Request& request, const core::Answer& answer) {
  link_.Spawn(Conclude(request, answer.ok(), visits_.at(request.node_id)));
}

async::Task<> NodeLeases::Conclude(core::Request request, bool ok, std::shared_ptr<Visit> visit) {
  core::Steward& steward = link_.steward;
  const std::string path = link_.paths().Attachment(request.volume_id, request.node_id);
  const bool detached = request.method == Method::kDetach && ok;
  if (detached) steward.ledger.Note(UnnotedKey(request.volume_id, request.node_id), std::nullopt);

  if (visit->note && visit->note->index != 0) {
    Attachment& note = *visit->note;
    const Attachment* seen = watcher_.snapshot()->Of(note.volume_id).AttachmentTo(note.node);
    const bool had_time = seen != nullptr && seen->index == note.index &&
                          link_.Now() - seen->seen >= steward.policy.settle_time;
    if (request.method == Method::kAttach) {
      const core::Step* step = steward.ledger.Find(note.volume_id, State::kAttached, note.node);
      note.settled = step == nullptr || step->may_land_until <= link_.Now();
      (co_await link_.api.WriteVariable(path, Encode(note), note.index)).IgnoreError();
    } else if (detached && !visit->keep_note && (note.settled || had_time)) {
      (co_await link_.api.DeleteVariable(path, note.index)).IgnoreError();
    }
  }
  co_await visit->lease.Return();
  visits_.erase(request.node_id);
  visit->over.Resolve();
}

async::Task<> NodeLeases::Finish() {
  while (!visits_.empty()) {
    const async::Future<> over = visits_.begin()->second->over;
    co_await over;
  }
}

void NodeLeases::Declare(const std::string& volume_id, const std::string& node_gone) {
  declared_[volume_id] = {node_gone, link_.Now() + kDeclarationLife};
}

async::Task<> NodeLeases::Reconcile() {
  core::Steward& steward = link_.steward;
  const std::shared_ptr<const ClusterSnapshot> snapshot = watcher_.snapshot();
  if (!snapshot->has_notes || !steward.ledger.IsKept()) co_return;
  std::map<std::string, Attachment> missing;  // By key, for an order that does not vary.
  for (const auto& [id, volume] : steward.ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.state != State::kAttached || step.undone) continue;
      const std::string key = UnnotedKey(id, step.place);
      if (snapshot->Of(id).AttachmentTo(step.place) == nullptr ||
          steward.ledger.notes().contains(key)) {
        missing[key] = {.volume_id = id, .node = step.place, .settled = !step.uncertain};
      }
    }
  }
  for (auto& [key, note] : missing) {
    if (!steward.lines.In(core::VolumeLine(note.volume_id)).empty() ||
        !steward.QuietSince(note.volume_id, note.node, snapshot->asked)) {
      continue;
    }
    const VolumeState& state = snapshot->Of(note.volume_id);
    if (!steward.ledger.notes().contains(key)) {
      if (!IsClaimed(state, note, snapshot->nodes)) {
        steward.ledger.Drop(note.volume_id, State::kAttached, note.node);
      }
      continue;
    }
    // An older note may name other secrets than this attach had, so it is written over.
    const Attachment* older = state.AttachmentTo(note.node);
    const Node* node = watcher_.MembershipOf(snapshot->nodes).WithCsiId(note.node);
    if (older != nullptr) note.node_id = older->node_id;
    if (node != nullptr) note.node_id = node->id;
    const auto written =
        co_await link_.api.WriteVariable(link_.paths().Attachment(note.volume_id, note.node),
                                         Encode(note), older == nullptr ? 0 : older->index);
    if (written.ok()) steward.ledger.Note(key, std::nullopt);
  }
}

}  // namespace shim::nomad
