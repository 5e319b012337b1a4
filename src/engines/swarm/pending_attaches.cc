#include "engines/swarm/pending_attaches.h"

#include "core/rules/attach.h"
#include "engines/swarm/notes.h"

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

bool AttachFailsWith(const core::Steward& steward, const Volume& volume, const Node& node,
                     core::Code code) {
  const auto recent = steward.recent.find(core::VolumeLine(volume.csi_id));
  if (recent == steward.recent.end()) return false;
  const auto attach = recent->second.failures.find({core::Method::kAttach, node.csi_id});
  return attach != recent->second.failures.end() && attach->second.code == code;
}

// Some plugins know only their own node, and say NOT_FOUND to both calls for any other.
bool IsUnknownToPlugin(const core::Steward& steward, const Volume& volume, const Node& node) {
  return AttachFailsWith(steward, volume, node, core::Code::kNotFound) &&
         steward.ledger.Find(volume.csi_id, core::State::kAttached, node.csi_id) == nullptr;
}

async::Task<absl::Status> GiveUp(core::Steward& steward, Api& api, Volume listed, Node node,
                                 core::Why why) {
  const absl::Time asked = steward.Now();
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(listed.id);
  if (!volume.ok()) co_return volume.status();
  // No node is told to mount a volume while this mark stands.
  const Publication* mark = volume->On(node.id);
  if (mark == nullptr || mark->phase != Phase::kAttaching) co_return absl::CancelledError("");
  const core::Answer answer =
      co_await core::DetachUnused(steward, listed.csi_id, node.csi_id, asked, why);
  if (answer.code == core::Code::kNotFound && IsUnknownToPlugin(steward, listed, node)) {
    steward.RecentIn(core::VolumeLine(listed.csi_id)).failures.clear();
  } else if (!answer.ok()) {
    co_return absl::Status(answer.code, answer.message);
  }
  NoteDetached(steward.ledger, listed, node.id);
  co_return absl::CancelledError("");
}

// Swarm writes back an old copy of a record after a call, so a mark is not proof by itself.
bool HasJustAttached(const core::Ledger& ledger, const Volume& volume, const Node& node) {
  const core::Step* step = ledger.Find(volume.csi_id, core::State::kAttached, node.csi_id);
  return step != nullptr && !step->uncertain && !step->hearsay;
}

}  // namespace

void ReconcilePendingAttaches(ReconcilePass& pass) {
  core::Steward& steward = pass.steward;
  const ClusterSnapshot& snapshot = pass.snapshot;
  const core::Repairs& repairs = steward.policy.repairs;
  auto asked_before = std::exchange(pass.memory.attaches_asked, {});
  if (!snapshot.leads()) return;
  for (const Volume* volume : snapshot.volumes()) {
    for (const Publication& mark : volume->publications) {
      const Node* node = snapshot.FindNode(mark.node_id);
      if (mark.phase != Phase::kAttaching || node == nullptr || node->csi_id.empty() ||
          volume->untagged) {
        continue;
      }
      const std::string pair = volume->id + " " + node->id;
      const bool unused =
          snapshot.UsesOf(volume->id).empty() && pass.Lasted("unused " + pair, kUnusedFor);
      if (auto asked = asked_before.extract({volume->csi_id, node->csi_id})) {
        pass.memory.attaches_asked.insert(std::move(asked));
      } else {
        // Swarm makes one call at a time, so it may just not have got to this one.
        if (!steward.operations.empty() || !pass.Lasted("unasked " + pair, kUnaskedFor)) continue;
        pass.Repair(
            "reintroduce " + pair, repairs.wake, volume->csi_id,
            {"wake", "updating node " + node->name +
                         " and the volume without changing them, because Swarm sends no attach"},
            Reintroduce(pass.api, node->id, volume->id));
        continue;
      }
      if (!unused || IsNotedDetached(steward.ledger, *volume, node->id) ||
          !steward.ledger.IsKept() || repairs.replace != core::Mode::kOn ||
          snapshot.RecordsOf(volume->csi_id).size() > 1 ||
          HasJustAttached(steward.ledger, *volume, *node)) {
        continue;
      }
      // This is CSI's answer for a volume that another node has, so it is not known to be free.
      if (volume->single_node &&
          AttachFailsWith(steward, *volume, *node, core::Code::kFailedPrecondition))
        continue;
      const core::Why why(
          "given-up", "detaching from node " + node->name +
                          ", because its attach has not succeeded and no task needs it any more");
      pass.Repair("give up " + pair, repairs.detach, volume->csi_id, why,
                  GiveUp(steward, pass.api, *volume, *node, why));
    }
  }
}

bool IsGivenUp(const core::Ledger& ledger, const ClusterSnapshot& snapshot,
               const core::Request& attach) {
  const Node* node = snapshot.NodeWithCsiId(attach.node_id);
  return node != nullptr &&
         std::ranges::any_of(snapshot.RecordsOf(attach.volume_id), [&](const Volume* record) {
           const Publication* mark = record->On(node->id);
           return mark != nullptr && mark->phase == Phase::kAttaching &&
                  snapshot.UsesOf(record->id).empty() && IsNotedDetached(ledger, *record, node->id);
         });
}

}  // namespace shim::swarm
