#include "engines/swarm/calls/controller_calls.h"

#include "core/model/places.h"
#include "core/ports/plugin.h"
#include "core/rules/attach.h"
#include "core/rules/create.h"
#include "engines/swarm/repairs/detaches.h"
#include "engines/swarm/repairs/pending_attaches.h"
#include "engines/swarm/repairs/replace.h"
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

// Whether it is new enough to have the task that the attach is for.
bool ShowsAttach(const ClusterView* view, const Request& attach) {
  if (view == nullptr) return false;
  const Node* node = view->NodeWithCsiId(attach.node_id);
  const std::vector<const Volume*> records = view->RecordsOf(attach.volume_id);
  const Publication* mark =
      node == nullptr || records.size() != 1 ? nullptr : records.front()->On(node->id);
  return mark != nullptr && mark->phase == Phase::kAttaching;
}

// Without a holder, Swarm unpublishes a global task's volume a moment after publishing it. If the
// task started in that moment, the guard would keep the volume, and no other task there would get
// it.
async::Task<> AwaitHolder(const core::Ledger& ledger, Watcher& watcher, const Request& attach) {
  const absl::Time deadline = ledger.Now() + kHolderPatience;
  std::shared_ptr<const ClusterView> view = watcher.view();
  while (ShowsAttach(view.get(), attach) && ledger.Now() < deadline) {
    const Node& node = *view->NodeWithCsiId(attach.node_id);
    const Volume& record = *view->RecordsOf(attach.volume_id).front();
    if (!node.up || !IsHolderDue(*view, record, node.id)) break;
    view = co_await watcher.Fresh();
  }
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

// Swarm may retry many times a second, so the trace gets the reason only when it changes.
Answer ControllerCalls::Withhold(const Request& request, Code code, const core::Reason& why) const {
  tracer.Kept(request.volume_id, why);
  Answer refusal = core::Refusal(code, "csi-shim: " + why.text);
  history.NoteError(request, refusal);
  return refusal;
}

std::optional<Answer> ControllerCalls::Pause(const Request& request) const {
  if (history.PausedUntil(request) <= ledger.Now()) return std::nullopt;
  const core::Reason why("pause", "not sent again so soon after its last failure");
  tracer.Kept(request.volume_id, why);
  return core::Refusal(Code::kUnavailable, "csi-shim: " + why.text +
                                               "; the volume's last error is " +
                                               history.Of(request.volume_id).last_error);
}

std::optional<Answer> ControllerCalls::Decline(const Request& attach) const {
  const ClusterView* view = watcher->view().get();
  if (policy.repairs.holders != core::Mode::kOn || policy.repairs.guard != core::Mode::kOn ||
      !ShowsAttach(view, attach) ||
      ledger.Find(attach.volume_id, core::Level::kAttached, attach.node_id) != nullptr) {
    return std::nullopt;
  }
  const Volume& record = *view->RecordsOf(attach.volume_id).front();
  const std::string& node_id = view->NodeWithCsiId(attach.node_id)->id;
  if (!IsKeptOut(*view, record, node_id)) return std::nullopt;
  // A former leader may have made an older task's attach, and then the detach has to be sent.
  if (watcher->WaitingSince(*view->UserOn(record.id, node_id)) > ledger.sole_controller_since() ||
      view->ReachOf(record, node_id) == Reach::kNo) {
    watcher->state().attaches_declined.emplace(attach.volume_id, attach.node_id);
  }
  return tracer.Answered(attach, {.publish_context = {{core::kDeclinedKey, "true"}}},
                         {"declined", "not attached, as that node's global tasks may not have it"});
}

std::optional<core::Reason> ControllerCalls::Screen(const Request& attach) const {
  const ClusterView* view = watcher->view().get();
  if (view != nullptr && view->NodeWithCsiId(attach.node_id) != nullptr &&
      !view->RecordsOf(attach.volume_id).empty()) {
    return ReasonToRefuse(ledger, *view, policy, attach.volume_id, attach.node_id);
  }
  // Without tasks, the ledger can keep a volume to one node, if it has been told of the others.
  if (IsExclusive(attach.access) && (view == nullptr || !IsSingleNode(attach.access)) &&
      policy.repairs.guard == core::Mode::kOn) {
    return core::Reason("one-writer", "not attached until Docker's API shows who else has it");
  }
  if (attach.topology.empty() || policy.ignore_topology) return std::nullopt;
  return core::Reason("topology", "not attached until Docker's API shows whether the node is in " +
                                      core::TopologyText(attach.topology));
}

// Dockerd spins while a task waits for its volume, so the usual attach does not wait for a poll.
// Swarm's scheduler has seen to its sharing mode, and the ledger keeps it to one node.
async::Task<bool> ControllerCalls::NeedsTasks(Request attach) const {
  const std::shared_ptr<const ClusterView> view = watcher->view();
  const std::vector<const Volume*> records = view->RecordsOf(attach.volume_id);
  if (records.size() != 1 || view->NodeWithCsiId(attach.node_id) == nullptr || Screen(attach) ||
      !OtherNodeHolding(ledger, view.get(), attach, /*count_hearsay=*/true).empty())
    co_return true;
  const Volume& record = *records.front();
  const bool for_all = record.sharing == Sharing::kAll || record.sharing == Sharing::kReadOnly;
  if (!record.single_node && !for_all) co_return true;
  const absl::StatusOr<bool> global = co_await watcher->api().HasGlobalUser(record);
  co_return global.value_or(true);
}

// To the plugin this would mean "from every node".
async::Task<Answer> ControllerCalls::DetachNameless(Request request) const {
  const std::string& id = request.volume_id;
  const absl::StatusOr<core::PluginFacts> facts = co_await plugin.Facts();
  const bool nothing_to_do =
      facts.ok() && !facts->attaches && ledger.Steps(id, core::Level::kAttached).empty();
  const ClusterView* view = watcher == nullptr ? nullptr : watcher->view().get();
  if (nothing_to_do || kNamelessSettled.Has(ledger, id) ||
      (view != nullptr && AreNamelessNodesDetached(ledger, *view, id))) {
    kNamelessSettled.Erase(ledger, id);
    co_return tracer.Answered(
        request, Answer(), {"node-gone", "it names no node, and the removed nodes are detached"});
  }
  co_return Withhold(request, Code::kFailedPrecondition,
                     {"node-gone",
                      "a detach that names no node would take the volume from every node, and the "
                      "removed node is not known to be detached; if this lasts, run: csi-shim "
                      "release " +
                          id + " --node-gone NODE"});
}

async::Task<Answer> ControllerCalls::Create(core::Operation& operation, Request request) const {
  if (IsSentinel(request.name)) {
    if (watcher != nullptr) {
      const auto awaited = watcher->state().creates_with_secrets.find(request.name);
      if (awaited != watcher->state().creates_with_secrets.end())
        awaited->second.Resolve(request.wire);
    }
    Answer made = {.volume = {.id = request.name}};
    co_return tracer.Answered(request, std::move(made), {"wake", "this volume is the shim's own"});
  }
  if (watcher != nullptr && UsesPermits(policy) && IsExclusive(request.access))
    request.added_context[core::kExclusiveKey] = "true";
  if (watcher != nullptr && kSaved.Has(ledger, request.name)) {
    const std::shared_ptr<const ClusterView> view = co_await watcher->Fresh();
    if (view) {
      for (const Saved& saved : *view->cluster.saved) {
        if (saved.name != request.name || !saved.readable) continue;
        Answer same = {.volume = saved.answer};
        same.volume.context.merge(request.added_context);
        co_return tracer.Answered(request, std::move(same),
                                  {"replace", "this is the new record of a volume that exists"});
      }
    }
    if (kSaved.Has(ledger, request.name)) {
      co_return Withhold(request, Code::kUnavailable,
                         {"replace", "the saved record of " + request.name + " cannot be read"});
    }
  }
  // Left to itself, a plugin may choose a zone in which the swarm has no node.
  if (!policy.ignore_topology) {
    const core::Segments here = (co_await plugin.NodeTopology()).value_or(core::Segments());
    if (!here.empty()) request.preferred = {here};
  }
  if (watcher == nullptr) co_return co_await creates.Create(operation, std::move(request));
  const Answer answer = co_await provisioning->Create(operation, std::move(request));
  // Its record may have to be replaced, which is best done before a task is given it.
  if (answer.ok()) watcher->Hurry();
  co_return answer;
}

std::optional<Answer> ControllerCalls::ScreenDelete(const Request& request) const {
  if (IsSentinel(request.volume_id))
    return tracer.Answered(request, Answer(), {"wake", "this volume is the shim's own"});
  for (const std::string& name : kSaved.Keys(ledger)) {
    if (watcher == nullptr || kSaved.Get(ledger, name) != request.volume_id) continue;
    return Withhold(request, Code::kUnavailable,
                    {"replace", "not deleted while a saved record could bring it back"});
  }
  kNamelessSettled.Erase(ledger, request.volume_id);
  if (watcher != nullptr) return std::nullopt;
  if (!ledger.opened().ready()) {
    return Withhold(request, Code::kUnavailable,
                    {"provision", "not deleted until the ledger shows whether it is to be kept"});
  }
  if (!kKept.Has(ledger, request.volume_id)) return std::nullopt;
  return tracer.Answered(request, Answer(),
                         {"provision",
                          "the disk is kept; to get it back, wrap the plugin with the "
                          "Docker socket, and import " +
                              request.volume_id});
}

async::Task<Answer> ControllerCalls::Attach(core::Operation& operation, Request request) const {
  // Docker before 23.0.5 can send this.
  if (request.node_id.empty()) {
    co_return Withhold(request, Code::kInvalidArgument,
                       {"bad-request", "the attach names no node"});
  }
  bool was_excess = false;
  if (watcher != nullptr) {
    // Until this term's first poll, the ledger may lack a node that Swarm's record names.
    if (IsSingleNode(request.access) && watcher->last_asked() <= ledger.sole_controller_since())
      co_await watcher->Fresh();
    const std::pair attach(request.volume_id, request.node_id);
    const bool first = watcher->state().attaches_asked.insert(attach).second;
    const auto refused = watcher->state().attaches_refused.extract(attach);
    const bool was_refused = !refused.empty();
    was_excess = was_refused && refused.mapped() == "one-writer";
    if (first && watcher->view() && !ShowsAttach(watcher->view().get(), request)) {
      const bool needed = co_await NeedsTasks(request);
      if (needed) co_await watcher->Fresh();
    }
    std::optional<core::Reason> refusal = Screen(request);
    if (!refusal && (first || was_refused) && policy.repairs.holders == core::Mode::kOn) {
      co_await AwaitHolder(ledger, *watcher, request);
      refusal = Screen(request);
    }
    watcher->state().attaches_declined.erase(attach);
    if (const std::optional<Answer> declined = Decline(request)) co_return *declined;
    if (refusal) {
      watcher->state().attaches_refused[attach] = refusal->cause;
      co_return Withhold(request, Code::kFailedPrecondition, *refusal);
    }
    if (watcher->view() && IsGivenUp(ledger, *watcher->view(), request)) {
      const core::Reason why("given-up", "not attached, as no task needs it any more");
      tracer.Kept(request.volume_id, why);
      co_return core::Refusal(Code::kFailedPrecondition, "csi-shim: " + why.text);
    }
  }
  const std::string other =
      OtherNodeHolding(ledger, watcher == nullptr ? nullptr : watcher->view().get(), request,
                       /*count_hearsay=*/watcher != nullptr);
  if (!other.empty()) {
    const core::Reason why("one-node", "not attached to another node before " + other +
                                           " has let go of it, as it is a single-node volume");
    if (tracer.Permits(policy.repairs.guard, request.volume_id, why)) {
      co_return Withhold(request, Code::kFailedPrecondition, why);
    }
  }
  if (const std::optional<Answer> paused = Pause(request)) co_return *paused;
  // The ledger is enough to keep a volume on one node, but not to tell readers from writers. And
  // one list that leaves a task out must not end a refusal. The node waits for a permit then.
  const bool screened =
      !was_excess && (IsSingleNode(request.access) ||
                      (watcher != nullptr && ShowsAttach(watcher->view().get(), request)));
  Answer answer = co_await attaches.caller.Send(operation, request);
  if (answer.ok() && screened && request.own_keys.contains(core::kExclusiveKey)) {
    answer.publish_context[core::kAdmittedKey] = "true";
    answer.wire = nullptr;
  }
  if (answer.ok() && watcher != nullptr && UsesPermits(policy)) {
    answer.publish_context[core::kAttachKey] = std::to_string(absl::ToUnixMicros(ledger.Now()));
    answer.wire = nullptr;
  }
  co_return answer;
}

async::Task<Answer> ControllerCalls::Detach(core::Operation& operation, Request request) const {
  if (request.node_id.empty()) co_return co_await DetachNameless(request);
  if (watcher != nullptr &&
      watcher->state().attaches_declined.erase({request.volume_id, request.node_id}) > 0 &&
      ledger.Find(request.volume_id, core::Level::kAttached, request.node_id) == nullptr) {
    co_return tracer.Answered(request, Answer(), {"declined", "it was never attached there"});
  }
  if (const std::optional<Answer> paused = Pause(request)) co_return *paused;
  co_return co_await attaches.Detach(operation, std::move(request));
}

}  // namespace shim::swarm
