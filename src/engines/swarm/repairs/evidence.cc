#include "engines/swarm/repairs/evidence.h"

#include "core/calls/detach_gate.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

Verdict Doubt(std::string text, std::string remedy) {
  return {Verdict::kInDoubt, {"detach", std::move(text), std::move(remedy)}};
}

std::string ReleaseByHand(const Candidate& candidate) {
  return "once nothing on that node has it mounted: csi-shim release " + candidate.csi_id +
         " --node-gone " + candidate.csi_node;
}

// The listed node that has this CSI ID, or had it when it last ran the plugin.
const Node* ListedNode(const core::Ledger& ledger, const ClusterView& view,
                       const std::string& csi_node) {
  if (const Node* node = view.NodeWithCsiId(csi_node)) return node;
  for (const Node& node : *view.cluster.nodes) {
    if (node.csi_id.empty() && CsiIdOf(ledger, view, node.id) == csi_node) return &node;
  }
  return nullptr;
}

bool IsNotedRecord(const core::Ledger& ledger, const std::vector<const Volume*>& records,
                   const std::string& csi_id) {
  const std::optional<std::string> noted = kRecords.Get(ledger, csi_id);
  return std::ranges::any_of(records,
                             [&](const Volume* record) { return !noted || *noted == record->id; });
}

Verdict JudgeBy(const core::Ledger& ledger, const ClusterView& view,
                const std::vector<const Volume*>& records, const Candidate& candidate) {
  Verdict verdict;
  for (const Volume* record : records) {
    for (const Publication& publication : record->publications) {
      const Node* node = view.FindNode(publication.node_id);
      const std::string csi_node = CsiIdOf(ledger, view, publication.node_id);
      if (!csi_node.empty() && csi_node != candidate.csi_node) continue;
      const bool named = node != nullptr && !node->csi_id.empty();
      if (candidate.given_up || view.IsFenced(record->id, publication.node_id)) {
        if (node != nullptr && csi_node.empty()) continue;
        verdict.kind = Verdict::kGone;
      } else if (!csi_node.empty() && ((publication.phase == Phase::kDetaching && !named) ||
                                       view.IsUnheard(*record, publication))) {
        // The node has reported the volume unmounted, to Swarm or to the shim.
      } else if (node != nullptr) {
        const bool unneeded = candidate.ignore_pending && view.UsesOf(record->id).empty();
        if (publication.phase == Phase::kAttaching &&
            (unneeded || IsNotedDetached(ledger, *record, node->id)))
          continue;
        if (!csi_node.empty()) return {Verdict::kWanted};
        if (publication.phase == Phase::kAttaching) continue;
        return Doubt("node " + node->name + " has it, and does not report its CSI ID",
                     "enable the plugin on " + node->name);
      } else if (const Node* heir = ListedNode(ledger, view, candidate.csi_node)) {
        if (csi_node.empty() || IsNotedDetached(ledger, *record, publication.node_id)) continue;
        if (record->On(heir->id) != nullptr) return {Verdict::kWanted};
        if (!HasMovedOn(view, *record)) {
          return Doubt("it is attached to " + heir->name +
                           ", which left the swarm and joined again, and may still have it mounted",
                       ReleaseByHand(candidate));
        }
      } else {
        verdict.kind = Verdict::kGone;
      }
      verdict.settles.push_back(publication.node_id);
    }
  }
  if (verdict.kind == Verdict::kGone || candidate.given_up) {
    verdict.kind = Verdict::kGone;
    return verdict;
  }
  const Node* node = ListedNode(ledger, view, candidate.csi_node);
  if (!IsNotedRecord(ledger, records, candidate.csi_id)) {
    if (node == nullptr && !NodesKnownAs(ledger, candidate.csi_node).empty())
      return {Verdict::kGone};
    return Doubt("Swarm's record of it was removed while it was attached to node " +
                     candidate.csi_node + ", so it may still be mounted there",
                 ReleaseByHand(candidate));
  }
  for (const Volume* record : records) {
    const Task* user = node == nullptr ? nullptr : view.UserOn(record->id, node->id);
    if (user != nullptr && user->progress == Progress::kRunning) return {Verdict::kWanted};
  }
  return verdict;
}

}  // namespace

bool HasMovedOn(const ClusterView& view, const Volume& record) {
  return record.single_node &&
         std::ranges::any_of(record.publications, [&](const Publication& one) {
           return one.granted && view.FindNode(one.node_id) != nullptr;
         });
}

Verdict Judge(const core::Ledger& ledger, const ClusterView& view, const Candidate& candidate) {
  return JudgeBy(ledger, view, view.RecordsOf(candidate.csi_id), candidate);
}

async::Task<absl::Status> CheckUnlistedNodes(const core::Ledger& ledger, Api& api,
                                             const ClusterView& view,
                                             std::vector<const Volume*> records,
                                             std::string csi_node) {
  const std::vector<std::string> known = NodesKnownAs(ledger, csi_node);
  std::set<std::string> nodes(known.begin(), known.end());
  for (const Volume* record : records) {
    for (const Publication& publication : record->publications) nodes.insert(publication.node_id);
  }
  for (const std::string& node_id : nodes) {
    if (view.FindNode(node_id) != nullptr) continue;
    const absl::StatusOr<Node> node = co_await api.InspectNode(node_id);
    if (node.ok())
      co_return absl::FailedPreconditionError("node " + node->name + " is still in the swarm");
    if (!absl::IsNotFound(node.status())) co_return node.status();
  }
  co_return absl::OkStatus();
}

async::Task<absl::Status> CheckDetach(const core::Ledger& ledger, const ReconcilerState& state,
                                      Api& api, std::shared_ptr<const ClusterView> view,
                                      Candidate candidate) {
  if (!view || !view->leads())
    co_return absl::UnavailableError("this node is not known to lead the swarm");
  const absl::Time began = ledger.Now();
  // Swarm writes an attach's success to its record only after the volume's other calls.
  const core::Step* step =
      ledger.Find(candidate.csi_id, core::Level::kAttached, candidate.csi_node);
  candidate.ignore_pending = step == nullptr || step->uncertain() || step->hearsay;

  const std::vector<const Volume*> listed = view->RecordsOf(candidate.csi_id);
  std::vector<Volume> inspected;
  inspected.reserve(listed.size());
  std::vector<const Volume*> records;
  for (const Volume* record : listed) {
    const absl::StatusOr<Volume> volume = co_await api.InspectVolume(record->id);
    if (!volume.ok()) co_return volume.status();
    records.push_back(&inspected.emplace_back(*volume));
  }
  const absl::Status removed =
      co_await CheckUnlistedNodes(ledger, api, *view, records, candidate.csi_node);
  if (!removed.ok()) co_return removed;
  const Verdict verdict = JudgeBy(ledger, *view, records, candidate);
  if (!verdict.frees())
    co_return absl::FailedPreconditionError("Swarm's record has it on that node");
  // Until it has connected, Swarm may mark the volume published without a call that would queue
  // behind this one. So the record must have been read after that.
  if (verdict.kind != Verdict::kGone &&
      (!state.connected || ledger.sole_controller_since() > began))
    co_return absl::UnavailableError("Swarm has not connected to the plugin yet");
  co_return core::CheckFresh(ledger, view->asked);
}

std::optional<std::string> AbsentUser(const core::Ledger& ledger, const ClusterView& view,
                                      const Candidate& candidate) {
  for (const Volume* record : view.RecordsOf(candidate.csi_id)) {
    for (const Publication& there : record->publications) {
      const bool mounted = there.phase == Phase::kInUse || there.phase == Phase::kUnmounting;
      if (mounted && !there.declined && !view.IsUp(there.node_id) &&
          !view.IsFenced(record->id, there.node_id) &&
          CsiIdOf(ledger, view, there.node_id) == candidate.csi_node) {
        return NodeName(ledger, view, there.node_id);
      }
    }
  }
  return std::nullopt;
}

}  // namespace shim::swarm
