#include "engines/swarm/controller_calls.h"

#include "core/rules/attach.h"
#include "core/rules/create.h"
#include "engines/swarm/attachments.h"
#include "engines/swarm/notes.h"
#include "engines/swarm/pending_attaches.h"
#include "engines/swarm/replace.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Code;
using core::Request;

std::string SettledNote(const std::string& csi_id) { return "swarm/settled/" + csi_id; }

// Swarm may retry many times a second, so the trace gets the reason only when it changes.
Answer Withhold(core::Steward& steward, const Request& request, Code code, const core::Why& why) {
  steward.Keep(request.volume_id, why);
  Answer refusal = core::Refusal(code, "csi-shim: " + why.reason);
  steward.NoteError(request, refusal);
  return refusal;
}

std::optional<Answer> Pause(core::Steward& steward, const core::Operation& operation,
                            const Request& request) {
  if (steward.PausedUntil(operation, request) <= steward.Now()) return std::nullopt;
  const core::Why why("pause", "not sent again so soon after its last failure");
  steward.Keep(request.volume_id, why);
  return core::Refusal(Code::kUnavailable, "csi-shim: " + why.reason +
                                               "; the volume's last error is " +
                                               steward.RecentIn(operation.line()).last_error);
}

// Whether the shim has detached every node for which Swarm would send a detach without a name.
bool AreNamelessNodesDetached(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
                              const std::string& csi_id) {
  bool any = false;
  for (const Volume* record : snapshot.RecordsOf(csi_id)) {
    for (const Publication& publication : record->publications) {
      const Node* node = snapshot.FindNode(publication.node_id);
      if (publication.phase != Phase::kDetaching || (node != nullptr && !node->csi_id.empty())) {
        continue;
      }
      if (!IsNotedDetached(ledger, *record, publication.node_id)) return false;
      any = true;
    }
  }
  return any;
}

// To the plugin this would mean "from every node".
async::Task<Answer> DetachNameless(core::Steward& steward, Watcher* watcher, Request request) {
  core::Ledger& ledger = steward.ledger;
  const std::string& id = request.volume_id;
  const absl::StatusOr<core::PluginFacts> facts = co_await steward.world.plugin.Facts();
  const bool nothing_to_do =
      facts.ok() && !facts->attaches && ledger.Steps(id, core::State::kAttached).empty();
  const ClusterSnapshot* snapshot = watcher == nullptr ? nullptr : watcher->snapshot().get();
  if (nothing_to_do || ledger.notes().contains(SettledNote(id)) ||
      (snapshot != nullptr && AreNamelessNodesDetached(ledger, *snapshot, id))) {
    ledger.Note(SettledNote(id), std::nullopt);
    co_return steward.Say(request, Answer(),
                          {"node-gone", "it names no node, and the removed nodes are detached"});
  }
  co_return Withhold(steward, request, Code::kFailedPrecondition,
                     {"node-gone",
                      "a detach that names no node would take the volume from every node, and the "
                      "removed node is not known to be detached; if this lasts, run: csi-shim "
                      "release " +
                          id + " --node-gone NODE"});
}

}  // namespace

async::Task<Answer> Create(core::Steward& steward, Watcher* watcher, core::Operation& operation,
                           Request request) {
  if (IsSentinel(request.name)) {
    Answer made = {.volume = {.id = request.name}};
    co_return steward.Say(request, std::move(made), {"wake", "this volume is the shim's own"});
  }
  if (watcher != nullptr && IsBeingReplaced(steward.ledger, request.name)) {
    const std::shared_ptr<const ClusterSnapshot> snapshot = co_await watcher->Fresh();
    if (snapshot) {
      for (const Saved& saved : *snapshot->cluster.saved) {
        if (saved.name != request.name || !saved.readable) continue;
        Answer same = {.volume = saved.answer};
        co_return steward.Say(request, std::move(same),
                              {"replace", "this is the new record of a volume that exists"});
      }
    }
    if (IsBeingReplaced(steward.ledger, request.name)) {
      co_return Withhold(steward, request, Code::kUnavailable,
                         {"replace", "the saved record of " + request.name + " cannot be read"});
    }
  }
  const Answer answer = co_await core::Create(steward, operation, std::move(request));
  // Its record may have to be replaced, which is best done before a task is given it.
  if (watcher != nullptr && answer.ok()) watcher->Hurry();
  co_return answer;
}

async::Task<Answer> Delete(core::Steward& steward, Watcher* watcher, core::Operation& operation,
                           Request request) {
  if (IsSentinel(request.volume_id)) {
    co_return steward.Say(request, Answer(), {"wake", "this volume is the shim's own"});
  }
  if (watcher != nullptr && HasSavedRecord(steward.ledger, request.volume_id)) {
    co_return Withhold(steward, request, Code::kUnavailable,
                       {"replace", "not deleted while a saved record could bring it back"});
  }
  const Answer answer = co_await core::Delete(steward, operation, request);
  if (answer.ok()) steward.ledger.Note(SettledNote(request.volume_id), std::nullopt);
  co_return answer;
}

async::Task<Answer> Attach(core::Steward& steward, Watcher* watcher, core::Operation& operation,
                           Request request) {
  // Docker before 23.0.5 can send this.
  if (request.node_id.empty()) {
    co_return Withhold(steward, request, Code::kInvalidArgument,
                       {"bad-request", "the attach names no node"});
  }
  if (watcher != nullptr) {
    watcher->memory().attaches_asked.emplace(request.volume_id, request.node_id);
    if (watcher->snapshot() && IsGivenUp(steward.ledger, *watcher->snapshot(), request)) {
      const core::Why why("given-up", "not attached, as no task needs it any more");
      steward.Keep(request.volume_id, why);
      co_return core::Refusal(Code::kFailedPrecondition, "csi-shim: " + why.reason);
    }
  }
  const std::string other =
      OtherNodeHolding(steward, watcher == nullptr ? nullptr : watcher->snapshot().get(), request,
                       /*count_hearsay=*/watcher != nullptr && watcher->ChecksHearsay());
  if (!other.empty()) {
    const core::Why why("one-node", "not attached to another node before " + other +
                                        " has let go of it, as it is a single-node volume");
    if (steward.May(steward.policy.repairs.guard, request.volume_id, why)) {
      co_return Withhold(steward, request, Code::kFailedPrecondition, why);
    }
  }
  if (const std::optional<Answer> paused = Pause(steward, operation, request)) co_return *paused;
  co_return co_await steward.Send(operation, std::move(request));
}

async::Task<Answer> Detach(core::Steward& steward, Watcher* watcher, core::Operation& operation,
                           Request request) {
  if (request.node_id.empty()) co_return co_await DetachNameless(steward, watcher, request);
  if (const std::optional<Answer> paused = Pause(steward, operation, request)) co_return *paused;
  co_return co_await core::Detach(steward, operation, std::move(request));
}

void NoteNamelessDetachSettled(core::Ledger& ledger, const std::string& csi_id) {
  ledger.Note(SettledNote(csi_id), "");
}

}  // namespace shim::swarm
