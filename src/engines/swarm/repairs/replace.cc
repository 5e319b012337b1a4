#include "engines/swarm/repairs/replace.h"

#include "core/ports/plugin.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// A task that waits for the volume goes first.
constexpr absl::Duration kUnusedFor = absl::Seconds(3);

// Swarm will never clear it, and nothing is attached for it.
bool IsDeadMark(const core::Ledger& ledger, const ClusterView& view, const Volume& volume,
                const Publication& publication) {
  if (view.FindNode(publication.node_id) == nullptr ||
      view.IsFenced(volume.id, publication.node_id) || view.IsUnheard(volume, publication)) {
    return IsNotedDetached(ledger, volume, publication.node_id);
  }
  return publication.phase == Phase::kAttaching &&
         (volume.untagged || IsNotedDetached(ledger, volume, publication.node_id) ||
          CsiIdOf(ledger, view, publication.node_id).empty());
}

// Why the volume needs a new record and can be given one, or an empty text.
std::string ReasonToReplace(const core::Ledger& ledger, const ClusterView& view,
                            const Volume& volume) {
  const auto is_dead = [&](const Publication& one) {
    return IsDeadMark(ledger, view, volume, one);
  };
  // Swarm never attaches an untagged volume, so its tasks wait in vain.
  const auto stays = [&](const Use& use) {
    return !volume.untagged || use.task->progress == Progress::kRunning;
  };
  if (!std::ranges::all_of(volume.publications, is_dead) ||
      std::ranges::any_of(view.UsesOf(volume.id), stays) ||
      !ledger.Steps(volume.csi_id, core::Level::kAttached).empty()) {
    return "";
  }
  if (volume.untagged) return "names its driver without a tag";
  if (!volume.publications.empty()) {
    return "node " + NodeName(ledger, view, volume.publications.front().node_id) +
           " keeps \"in use\" for good";
  }
  if (view.HasFencedUser(volume)) return "a task on a fenced node keeps from all others";
  const bool withheld = kInactive.Has(ledger, volume.id);
  return withheld && !view.WaitingFor(volume).empty()
             ? "the scheduler still takes for paused or drained"
             : "";
}

// The volume is paused, so no task can be given it after this check.
core::Repair RemoveOld(const core::Ledger& ledger, Api& api,
                       std::shared_ptr<const ClusterView> view, Saved saved) {
  const absl::Status restorable = co_await api.CheckRestorable(saved);
  if (!restorable.ok()) co_return restorable;
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(saved.volume_id);
  if (!volume.ok()) co_return volume.status();
  if (volume->availability == Availability::kActive ||
      ReasonToReplace(ledger, *view, *volume).empty()) {
    co_return core::Outcome::kUnchanged;
  }
  co_return co_await core::Change(api.Remove(Kind::kVolume, saved.volume_id));
}

bool Begin(ReconcilePass& pass, const Volume& volume) {
  const std::string reason = ReasonToReplace(pass.ledger, pass.view, volume);
  if (reason.empty()) return false;
  const bool as_wanted =
      volume.publications.empty() && volume.availability != Availability::kActive;
  if ((volume.untagged || (!as_wanted && pass.Lasted("save " + volume.id, kUnusedFor))) &&
      pass.ledger.IsKept()) {
    SaveRecord(pass, volume, pass.policy.repairs.replace,
               {"replace", "replacing Swarm's record of " + volume.name + ", which " + reason +
                               ": saving it"});
  }
  return true;
}

bool Proceed(const SavedRecord& record, const Volume& volume) {
  ReconcilePass& pass = record.pass;
  if (pass.policy.repairs.replace != core::Mode::kOn ||
      ReasonToReplace(pass.ledger, pass.view, volume).empty())
    return false;
  if (!pass.view.UsesOf(volume.id).empty()) {
    record.Set("draining the old one", volume, Availability::kDrain);
  } else if (volume.availability == Availability::kActive) {
    if ((record.known_everywhere || volume.untagged) && pass.ledger.IsKept())
      record.Set("pausing the old one", volume, Availability::kPause);
  } else if (record.known_everywhere && pass.ledger.IsKept() &&
             // One list may have left out a task that has no mark.
             pass.Lasted(record.key + " unused", absl::Nanoseconds(1))) {
    record.Step("removing the old one",
                RemoveOld(pass.ledger, pass.api, pass.shared_view, record.saved));
  }
  return true;
}

void NoteInactive(ReconcilePass& pass) {
  core::Ledger& ledger = pass.ledger;
  const bool leads = pass.view.leads();
  for (const std::string& id : kInactive.Keys(ledger)) {
    const Volume* volume = pass.view.FindVolume(id);
    const bool stale = volume == nullptr ? pass.Lasted("removed " + id, kSettled)
                                         : !leads && volume->availability == Availability::kActive;
    if (stale) kInactive.Erase(ledger, id);
  }
  // A term can begin during the shim's own pause or drain, which no view may show.
  for (const Saved& saved : *pass.view.cluster.saved) {
    if (leads && pass.view.FindVolume(saved.volume_id) != nullptr)
      kInactive.Set(ledger, saved.volume_id);
  }
  if (leads && pass.state.connected && pass.Lasted("leading", kSettled)) return;
  for (const Volume* volume : pass.view.volumes()) {
    if (volume->availability != Availability::kActive) kInactive.Set(ledger, volume->id);
  }
}

// Its record cannot be replaced under the tasks that it has.
void ExplainWithheld(ReconcilePass& pass, const Volume& volume) {
  const std::vector<Use>& uses = pass.view.UsesOf(volume.id);
  const auto has_room = [&](const Use& waiting) {
    return volume.sharing == Sharing::kOneWriter && !volume.single_node &&
           (!waiting.writes || std::ranges::none_of(uses, &Use::writes));
  };
  if (kInactive.Has(pass.ledger, volume.id) && volume.availability == Availability::kActive &&
      !uses.empty() && std::ranges::any_of(pass.view.WaitingFor(volume), has_room) &&
      pass.Lasted("withheld " + volume.id, kLateRequest)) {
    pass.Keep(volume.csi_id, WithheldNotice(), /*stuck=*/false);
  }
}

// Only the operator can name a removed node whose CSI ID was never seen, and only a detach needs
// it.
void ReviewUnknownNodes(ReconcilePass& pass, const Volume& volume) {
  core::Ledger& ledger = pass.ledger;
  for (const Publication& publication : volume.publications) {
    const std::string& node_id = publication.node_id;
    if (pass.view.FindNode(node_id) != nullptr || IsNotedDetached(ledger, volume, node_id) ||
        !CsiIdOf(ledger, pass.view, node_id).empty()) {
      continue;
    }
    const auto facts = pass.services.plugin.Facts();
    if (facts.ready() && facts.value().ok() && !facts.value()->attaches) {
      NoteDetached(ledger, volume, node_id);
      continue;
    }
    pass.Keep(volume.csi_id, {"detach",
                              "it may be attached to node " + node_id +
                                  ", which was removed before this shim learnt its CSI ID",
                              "give the ID that the plugin knew that node by: csi-shim release " +
                                  volume.name + " --node-gone CSI-ID"});
  }
}

}  // namespace

const RecordRepair kReplaceRecord = {Begin, Proceed};

core::Notice WithheldNotice() {
  return {"replace",
          "it was paused when the leader started, so the scheduler may still withhold it",
          "restart dockerd on the leader, or stop the volume's other users for a moment"};
}

void ReviewRecords(ReconcilePass& pass) {
  NoteInactive(pass);
  for (const Volume* volume : pass.view.volumes()) {
    ReviewUnknownNodes(pass, *volume);
    ExplainWithheld(pass, *volume);
  }
}

}  // namespace shim::swarm
