#include "engines/swarm/calls/attach_calls.h"

#include "core/model/places.h"
#include "core/ports/plugin.h"
#include "engines/swarm/calls/withhold.h"
#include "engines/swarm/repairs/pending_attaches.h"
#include "engines/swarm/sharing/grants.h"
#include "engines/swarm/sharing/holders.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

using core::Answer;
using core::Code;
using core::Request;

// A holder is placed well within this time.
constexpr absl::Duration kHolderPatience = absl::Seconds(3);

// It is for one node, or for one writer.
bool IsExclusive(core::Access access) {
  return access != core::Access::kMultiNodeReader && access != core::Access::kMultiNodeMultiWriter;
}

// Whether it has the attach's volume and node.
bool Knows(const ClusterView* view, const Request& attach) {
  return view != nullptr && view->NodeWithCsiId(attach.node_id) != nullptr &&
         !view->RecordsOf(attach.volume_id).empty();
}

// Whether it is new enough to have the task that the attach is for.
bool Shows(const ClusterView* view, const Request& attach) {
  return view != nullptr && view->AwaitsAttach(attach.volume_id, attach.node_id);
}

// Whether the shim has detached every node for which Swarm would send a detach without a name.
bool AreNamelessNodesDetached(const core::Ledger& ledger, const ClusterView& view,
                              const std::string& csi_id) {
  bool any = false;
  for (const Volume* record : view.RecordsOf(csi_id)) {
    for (const Publication& publication : record->publications) {
      const Node* node = view.FindNode(publication.node_id);
      if (publication.phase != Phase::kDetaching || (node != nullptr && !node->csi_id.empty())) {
        continue;
      }
      if (!IsNotedDetached(ledger, *record, publication.node_id)) return false;
      any = true;
    }
  }
  return any;
}

}  // namespace

async::Task<Answer> AttachCalls::Attach(core::Operation& operation, Request request) const {
  // Docker before 23.0.5 can send this.
  if (request.node_id.empty())
    co_return Withhold(core_, request, Code::kInvalidArgument,
                       {"bad-request", "the attach names no node"});
  Attachment before;
  if (watcher_ != nullptr) {
    before = watcher_->state().attachments.Of({request.volume_id, request.node_id});
    if (const std::optional<Answer> answer = co_await Screen(request, before)) co_return *answer;
  }
  if (const std::string other = OtherNodeHolding(request); !other.empty()) {
    const core::Reason why("one-node", "not attached to another node before " + other +
                                           " has let go of it, as it is a single-node volume");
    if (core_.tracer.Permits(core_.policy.repairs.guard, request.volume_id, why))
      co_return Withhold(core_, request, Code::kFailedPrecondition, why);
  }
  if (const std::optional<Answer> paused = Pause(request)) co_return *paused;
  const bool grant = MayGrant(request, before.state);
  const int64_t term = view() == nullptr ? 0 : view()->term();
  Answer answer = co_await core_.caller.Send(operation, request);
  if (answer.ok() && grant) {
    answer.publish_context[core::kGrantKey] = Grant::Token(term, core_.ledger.Now());
    answer.wire = nullptr;
  }
  co_return answer;
}

async::Task<std::optional<Answer>> AttachCalls::Screen(const Request& attach,
                                                       Attachment before) const {
  // Until this term's first poll, the ledger may lack a node that Swarm's record names.
  if (IsSingleNode(attach.access) && watcher_->last_asked() <= core_.ledger.sole_controller_since())
    co_await watcher_->Fresh();
  Apply(attach, AttachEvent::kAsk);
  if (!before.asked() && view() != nullptr && !Shows(view(), attach)) {
    const bool needed = co_await NeedsTasks(attach);
    if (needed) co_await watcher_->Fresh();
  }
  if (!Object(attach) && before.state != AttachState::kAsked) co_await AwaitHolder(attach);
  if (const std::optional<Answer> declined = Decline(attach)) co_return declined;
  if (const std::optional<core::Reason> why = Object(attach)) {
    Apply(attach, why->cause == "topology" ? AttachEvent::kRefuseReach : AttachEvent::kRefuseUser);
    co_return Withhold(core_, attach, Code::kFailedPrecondition, *why);
  }
  if (view() == nullptr || !IsGivenUp(core_.ledger, *view(), attach)) co_return std::nullopt;
  const core::Reason why("given-up", "not attached, as no task needs it any more");
  core_.tracer.Kept(attach.volume_id, why);
  co_return core::Refusal(Code::kFailedPrecondition, "csi-shim: " + why.text);
}

// Dockerd spins while a task waits for its volume, so the usual attach does not wait for a poll.
// Swarm's scheduler has seen to its sharing mode, and the ledger keeps it to one node.
async::Task<bool> AttachCalls::NeedsTasks(const Request& attach) const {
  const std::shared_ptr<const ClusterView> seen = watcher_->view();
  const std::vector<const Volume*> records = seen->RecordsOf(attach.volume_id);
  if (records.size() != 1 || !Knows(seen.get(), attach) || Object(attach) ||
      !OtherNodeHolding(attach).empty())
    co_return true;
  const Volume& record = *records.front();
  if (!record.single_node && IsExclusive(record.access())) co_return true;
  const absl::StatusOr<bool> global = co_await watcher_->api().HasGlobalUser(record);
  co_return global.value_or(true);
}

// Without a holder, Swarm unpublishes a global task's volume a moment after publishing it. If the
// task started in that moment, the guard would keep the volume, and no other task there would get
// it.
async::Task<> AttachCalls::AwaitHolder(const Request& attach) const {
  if (core_.policy.repairs.holders != core::Mode::kOn) co_return;
  const absl::Time deadline = core_.ledger.Now() + kHolderPatience;
  std::shared_ptr<const ClusterView> seen = watcher_->view();
  while (Shows(seen.get(), attach) && core_.ledger.Now() < deadline) {
    const std::string& node_id = seen->NodeWithCsiId(attach.node_id)->id;
    const Volume& record = *seen->RecordsOf(attach.volume_id).front();
    if (!seen->IsUp(node_id) || !IsHolderDue(*seen, core_.ledger, record, node_id)) break;
    seen = co_await watcher_->Fresh();
  }
}

std::optional<core::Reason> AttachCalls::Object(const Request& attach) const {
  const core::Policy& policy = core_.policy;
  if (Knows(view(), attach))
    return ReasonToRefuse(core_.ledger, *view(), policy, {attach.volume_id, attach.node_id});
  // Without tasks, the ledger can keep a volume to one node, if it has been told of the others.
  if (IsExclusive(attach.access) && (view() == nullptr || !IsSingleNode(attach.access)) &&
      policy.repairs.guard == core::Mode::kOn) {
    return core::Reason("one-writer", "not attached until Docker's API shows who else has it");
  }
  if (policy.ignore_topology) return std::nullopt;
  // A volume from before the shim has its topology only in Swarm's record.
  const auto here = core_.plugin.NodeTopology();
  if (attach.topology.empty() && here.ready() && here.value().value_or(core::Segments()).empty())
    return std::nullopt;
  return core::Reason("topology",
                      "not attached until Docker's API shows whether the node can reach it");
}

std::optional<Answer> AttachCalls::Decline(const Request& attach) const {
  const core::Repairs& repairs = core_.policy.repairs;
  if (repairs.holders != core::Mode::kOn || repairs.guard != core::Mode::kOn ||
      !Shows(view(), attach) ||
      core_.ledger.Find(attach.volume_id, core::Level::kAttached, attach.node_id) != nullptr) {
    return std::nullopt;
  }
  const Volume& record = *view()->RecordsOf(attach.volume_id).front();
  const std::string& node_id = view()->NodeWithCsiId(attach.node_id)->id;
  if (!IsKeptOut(*view(), core_.ledger, record, node_id)) return std::nullopt;
  // A former leader may have made an earlier task's attach, and then the detach has to be sent.
  if (watcher_->WaitingSince(*view()->UserOn(record.id, node_id)) >
          core_.ledger.sole_controller_since() ||
      view()->ReachOf(record, node_id) == Reach::kNo) {
    Apply(attach, AttachEvent::kDecline);
  }
  return core_.tracer.Answered(
      attach, {.publish_context = {{core::kDeclinedKey, "true"}}},
      {"declined", "not attached, as that node's global tasks may not have it"});
}

// An attach that passes on a weaker check gets its grant by query, once the table has shown for a
// while that it may. One list that leaves a task out must not end a refusal, and the ledger cannot
// tell readers from writers.
bool AttachCalls::MayGrant(const Request& attach, AttachState before) const {
  if (view() == nullptr) return true;
  return before != AttachState::kKeptOut && Knows(view(), attach) &&
         (IsSingleNode(attach.access) || !IsExclusive(attach.access) || Shows(view(), attach));
}

// The node that a single-node volume has to be detached from first, or an empty one.
std::string AttachCalls::OtherNodeHolding(const Request& attach) const {
  const core::Ledger& ledger = core_.ledger;
  if (!IsSingleNode(attach.access)) return "";
  const bool current = view() != nullptr && view()->asked > ledger.sole_controller_since();
  for (const core::Step& step : ledger.Steps(attach.volume_id, core::Level::kAttached)) {
    const bool settled = ledger.Now() >= step.may_land_until;
    if (step.place == attach.node_id || (step.undone() && settled)) continue;
    // Two nodes that both wait for their attach must not wait for each other. Neither mounts it.
    // But Swarm may be about to record an attach that has just succeeded.
    const bool in_doubt = (step.hearsay && ledger.Now() - step.since > core::kEvidenceLife) ||
                          (step.uncertain() && settled);
    if (in_doubt && current && view()->AwaitsAttach(attach.volume_id, step.place)) continue;
    // Without the API, nothing would ever end what another leader may have undone.
    if (!step.hearsay || watcher_ != nullptr) return step.place;
  }
  return "";
}

std::optional<Answer> AttachCalls::Pause(const Request& request) const {
  if (core_.history.PausedUntil(request) <= core_.ledger.Now()) return std::nullopt;
  const core::Reason why("pause", "not sent again so soon after its last failure");
  core_.tracer.Kept(request.volume_id, why);
  return core::Refusal(Code::kUnavailable, "csi-shim: " + why.text +
                                               "; the volume's last error is " +
                                               core_.history.Of(request.volume_id).last_error);
}

async::Task<Answer> AttachCalls::Detach(core::Operation& operation, Request request) const {
  if (request.node_id.empty()) co_return co_await DetachNameless(request);
  if (watcher_ != nullptr) {
    const Attachment before =
        watcher_->state().attachments.Of({request.volume_id, request.node_id});
    Apply(request, AttachEvent::kDetach);
    if (before.state == AttachState::kDeclined &&
        core_.ledger.Find(request.volume_id, core::Level::kAttached, request.node_id) == nullptr) {
      co_return core_.tracer.Answered(request, Answer(),
                                      {"declined", "it was never attached there"});
    }
  }
  if (const std::optional<Answer> paused = Pause(request)) co_return *paused;
  co_return co_await core_.attaches.Detach(operation, std::move(request));
}

// To the plugin this would mean "from every node".
async::Task<Answer> AttachCalls::DetachNameless(Request request) const {
  const std::string& id = request.volume_id;
  const absl::StatusOr<core::PluginFacts> facts = co_await core_.plugin.Facts();
  const bool nothing_to_do =
      facts.ok() && !facts->attaches && core_.ledger.Steps(id, core::Level::kAttached).empty();
  if (nothing_to_do || kNamelessSettled.Has(core_.ledger, id) ||
      (view() != nullptr && AreNamelessNodesDetached(core_.ledger, *view(), id))) {
    kNamelessSettled.Erase(core_.ledger, id);
    co_return core_.tracer.Answered(
        request, Answer(), {"node-gone", "it names no node, and the removed nodes are detached"});
  }
  co_return Withhold(core_, request, Code::kFailedPrecondition,
                     {"node-gone",
                      "a detach that names no node would take the volume from every node, and the "
                      "removed node is not known to be detached; if this lasts, run: csi-shim "
                      "release " +
                          id + " --node-gone NODE"});
}

}  // namespace shim::swarm
