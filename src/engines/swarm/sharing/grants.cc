#include "engines/swarm/sharing/grants.h"

#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// The leader cannot see whether a node has given its grant back, and that is rare.
constexpr absl::Duration kUnusualWait = absl::Seconds(5);

// The table knows only the nodes that may mount it. One that has let go may still be attached.
bool IsStillAttachedElsewhere(const core::Ledger& ledger, const ClusterView& view,
                              const core::Request& attach) {
  return IsSingleNode(attach.access) &&
         std::ranges::any_of(
             ledger.Steps(attach.volume_id, core::Level::kAttached), [&](const core::Step& step) {
               const Publication* mark = view.FindMark(attach.volume_id, step.place);
               const bool waits = mark != nullptr && mark->phase <= Phase::kInUse &&
                                  (step.hearsay || step.uncertain());
               const bool over = (step.undone() || waits) && ledger.Now() >= step.may_land_until;
               return step.place != attach.node_id && !over;
             });
}

core::Repair AttachAndGrant(OwnCalls calls, std::shared_ptr<const ClusterView> view,
                            const Volume& volume, AttachKey key, core::Reason why) {
  const core::Request attach = {.method = core::Method::kAttach,
                                .volume_id = key.csi_id,
                                .node_id = key.csi_node,
                                .access = volume.access(),
                                .volume_context = volume.context,
                                .block = volume.block};
  const core::SendOptions options = {
      why, [&] {
        return calls.services.ledger.Now() - view->asked <= core::kEvidenceLife &&
               calls.services.history.QuietSince(key.csi_id, key.csi_node, view->asked) &&
               !IsStillAttachedElsewhere(calls.services.ledger, *view, attach);
      }};
  const core::Answer answer = co_await calls.Send(attach, volume.secrets, options);
  if (answer.ok()) {
    calls.state.attachments.Apply(
        key, AttachEvent::kGrant,
        {Grant::Token(view->term(), calls.services.ledger.Now()), answer.publish_context});
    calls.state.changed.Notify();
  }
  co_return OutcomeOf(answer);
}

void Issue(ReconcilePass& pass, const OwnCalls& calls, const Volume& volume,
           const Publication& mark, const AttachKey& key) {
  const core::Reason why("skipped-attach",
                         "attaching to node " + pass.NodeName(mark.node_id) +
                             ", because Swarm may have marked it published without");
  if (mark.has_context ||
      !pass.services.tracer.Permits(pass.policy.repairs.attach, key.csi_id, why)) {
    return pass.state.attachments.Apply(key, AttachEvent::kGrant,
                                        {Grant::Token(pass.view.term(), pass.ledger.Now())});
  }
  // Until it has connected, Swarm would skip the detach too.
  if (!pass.state.connected && pass.policy.repairs.wake == core::Mode::kOn) return;
  pass.Repair("attach " + key.ToString(), core::Mode::kOn, key.csi_id, why,
              AttachAndGrant(calls, pass.shared_view, volume, key, why));
}

bool IsAwaited(const ClusterView& view, const Volume& volume, const Publication& mark) {
  const auto waits_there = [&](const auto& use) {
    return use.task->node_id == mark.node_id && use.task->progress == Progress::kAssigned;
  };
  // A holder runs on when its node has lost the mount, and with it the context of a skipped attach.
  const bool for_named = !mark.has_context && view.UserOn(volume.id, mark.node_id) != nullptr &&
                         std::ranges::any_of(view.NamedUsesOf(volume.name), waits_there);
  return mark.phase == Phase::kInUse && !mark.declined && view.IsUp(mark.node_id) &&
         (for_named || std::ranges::any_of(view.UsesOf(volume.id), waits_there));
}

}  // namespace

std::optional<core::Reason> ReasonToRefuse(const core::Ledger& ledger, const ClusterView& view,
                                           const core::Policy& policy, const AttachKey& key) {
  const Node* node = view.NodeWithCsiId(key.csi_node);
  for (const Volume* volume : view.RecordsOf(key.csi_id)) {
    const std::optional<Objection> objection =
        Occupancy(view, ledger, *volume).ObjectionTo(node->id);
    if (!objection) continue;
    const bool topology = objection->is_about_topology();
    // A single-node volume has to be detached too, which AttachCalls checks by the ledger.
    const bool leaving = objection->kind == Objection::kRival && volume->single_node;
    if (topology || (policy.repairs.guard == core::Mode::kOn && !leaving))
      return core::Reason(topology ? "topology" : "one-writer",
                          "not attached, as " + objection->text);
  }
  return std::nullopt;
}

void ReconcileGrants(ReconcilePass& pass, const OwnCalls& calls) {
  const ClusterView& view = pass.view;
  Attachments& attachments = pass.state.attachments;
  std::set<AttachKey> due;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& mark : volume->publications) {
      if (!view.leads() || !IsAwaited(view, *volume, mark) ||
          Occupancy(view, pass.ledger, *volume).ObjectionTo(mark.node_id)) {
        continue;
      }
      const AttachKey key = {volume->csi_id, CsiIdOf(pass.ledger, view, mark.node_id)};
      if (!mark.granted) pass.Expect();
      // One list that leaves a task or a node out must not let this one in.
      if (key.csi_node.empty() || !pass.Lasted("grant " + volume->id + " " + mark.node_id,
                                               mark.granted ? kUnusualWait : kSettled)) {
        continue;
      }
      due.insert(key);
      if (attachments.Of(key).state != AttachState::kGranted)
        Issue(pass, calls, *volume, mark, key);
      if (const Attachment record = attachments.Of(key); record.state == AttachState::kGranted)
        pass.requests[mark.node_id].grants[volume->id] = record.grant;
    }
  }
  attachments.LapseIf(AttachState::kGranted, [&](const AttachKey& key, const Attachment& record) {
    return !due.contains(key) || record.grant.term() != view.term();
  });
}

}  // namespace shim::swarm
