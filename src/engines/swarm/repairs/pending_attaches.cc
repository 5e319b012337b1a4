#include "engines/swarm/repairs/pending_attaches.h"

#include "core/rules/attach.h"
#include "engines/swarm/repairs/evidence.h"
#include "engines/swarm/sharing/grants.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kUnaskedFor = absl::Seconds(5);
constexpr absl::Duration kUnusedFor = absl::Seconds(3);

// A leader learns a node's CSI ID only when the node changes, and only if it has the plugin then.
async::Task<absl::Status> Reintroduce(Api& api, std::string node_id, std::string volume_id) {
  const absl::Status touched = co_await api.TouchNode(node_id);
  if (!touched.ok()) co_return touched;
  co_return co_await TouchVolume(api, volume_id);
}

core::Repair GiveUp(const core::AttachRule& attaches, core::Ledger& ledger, Volume volume,
                    Node node, core::Reason why) {
  const core::Answer answer = co_await attaches.DetachUnused(volume.csi_id, node.csi_id, why);
  // Some plugins know only their own node, and say NOT_FOUND to both calls for any other.
  const bool unknown = answer.code == core::Code::kNotFound &&
                       AttachError(attaches.history, volume, node) == core::Code::kNotFound &&
                       ledger.Find(volume.csi_id, core::Level::kAttached, node.csi_id) == nullptr;
  if (!answer.ok() && !unknown) co_return OutcomeOf(answer);
  NoteDetached(ledger, volume, node.id);
  co_return core::Outcome::kUnchanged;
}

bool IsAsked(const ReconcilePass& pass, const Volume& volume, const Publication& mark) {
  const Node* node = pass.view.FindNode(mark.node_id);
  return node != nullptr && pass.state.attachments.Of({volume.csi_id, node->csi_id}).asked();
}

// Swarm makes one call at a time, so it may just not have got to this one. But it takes a volume's
// marks in their order.
bool MayYetAsk(const ReconcilePass& pass, const Volume& volume, const Publication& mark) {
  return !pass.services.operations.all().empty() &&
         std::ranges::none_of(volume.publications, [&](const Publication& later) {
           return &later > &mark && IsAsked(pass, volume, later);
         });
}

// Swarm pauses for up to ten minutes after a refusal.
void ReviewAsked(ReconcilePass& pass, const AttachKey& key, const Attachment& record) {
  const ClusterView& view = pass.view;
  if (!view.leads() || !view.AwaitsAttach(key.csi_id, key.csi_node)) {
    if (!record.refused() || pass.Lasted("refused " + key.ToString(), kSettled))
      pass.state.attachments.Apply(key, AttachEvent::kLapse);
    return;
  }
  const Volume& volume = *view.RecordsOf(key.csi_id).front();
  const Node& node = *view.NodeWithCsiId(key.csi_node);
  if (record.refused() && view.UserOn(volume.id, node.id) != nullptr &&
      !ReasonToRefuse(pass.ledger, view, pass.policy, key)) {
    pass.Repair("retry " + volume.id, pass.policy.repairs.wake, volume.csi_id,
                {"wake",
                 "updating the volume without changing it, so that Swarm tries again to attach it "
                 "to node " +
                     node.name},
                core::Change(TouchVolume(pass.api, volume.id)));
  }
}

}  // namespace

core::Code AttachError(const core::CallHistory& history, const Volume& volume, const Node& node) {
  const auto* failure = history.FailureOf(
      {.method = core::Method::kAttach, .volume_id = volume.csi_id, .node_id = node.csi_id});
  return failure == nullptr ? core::Code::kOk : failure->code;
}

void ReconcilePendingAttaches(ReconcilePass& pass) {
  const core::AttachRule& attaches = pass.services.attaches;
  const ClusterView& view = pass.view;
  const core::Repairs& repairs = pass.policy.repairs;
  for (const auto& [key, record] : std::map(pass.state.attachments.all())) {
    if (record.asked()) ReviewAsked(pass, key, record);
  }
  if (!view.leads()) return;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& mark : volume->publications) {
      const Node* node = view.FindNode(mark.node_id);
      if (mark.phase != Phase::kAttaching || node == nullptr || node->csi_id.empty() ||
          volume->untagged) {
        continue;
      }
      const std::string pair = volume->id + " " + node->id;
      const bool unused =
          view.UsesOf(volume->id).empty() && pass.Lasted("unused " + pair, kUnusedFor);
      if (!IsAsked(pass, *volume, mark)) {
        if (!node->up || MayYetAsk(pass, *volume, mark) ||
            !pass.Lasted("unasked " + pair, kUnaskedFor))
          continue;
        pass.Repair(
            "reintroduce " + pair, repairs.wake, volume->csi_id,
            {"wake", "updating node " + node->name +
                         " and the volume without changing them, because Swarm sends no attach"},
            core::Change(Reintroduce(pass.api, node->id, volume->id)));
        continue;
      }
      if (!unused || IsNotedDetached(pass.ledger, *volume, node->id) || !pass.ledger.IsKept() ||
          repairs.replace != core::Mode::kOn || view.RecordsOf(volume->csi_id).size() > 1) {
        continue;
      }
      if (view.ReachOf(*volume, node->id) == Reach::kNo &&
          pass.ledger.Find(volume->csi_id, core::Level::kAttached, node->csi_id) == nullptr) {
        NoteDetached(pass.ledger, *volume, node->id);  // It never reached the plugin.
        continue;
      }
      // This is CSI's answer for a volume that another node has, so it is not known to be free.
      if (volume->single_node &&
          AttachError(pass.history, *volume, *node) == core::Code::kFailedPrecondition)
        continue;
      const Verdict verdict =
          Judge(pass.ledger, view,
                {.csi_id = volume->csi_id, .csi_node = node->csi_id, .ignore_pending = true});
      if (verdict.kind == Verdict::kInDoubt) {
        pass.Keep(volume->csi_id, verdict.notice);
        continue;
      }
      const core::Reason why(
          "given-up", "detaching from node " + node->name +
                          ", because its attach has not succeeded and no task needs it any more");
      pass.Repair("give up " + pair, repairs.detach, volume->csi_id, why,
                  GiveUp(attaches, pass.ledger, *volume, *node, why));
    }
  }
}

bool IsGivenUp(const core::Ledger& ledger, const ClusterView& view, const core::Request& attach) {
  if (!view.AwaitsAttach(attach.volume_id, attach.node_id)) return false;
  const Volume& record = *view.RecordsOf(attach.volume_id).front();
  return view.UsesOf(record.id).empty() &&
         IsNotedDetached(ledger, record, view.NodeWithCsiId(attach.node_id)->id);
}

}  // namespace shim::swarm
