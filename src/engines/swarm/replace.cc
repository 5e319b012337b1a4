#include "engines/swarm/replace.h"

#include <algorithm>

#include "engines/swarm/evidence.h"
#include "engines/swarm/notes.h"

namespace shim::swarm {
namespace {

constexpr std::string_view kSavedNote = "swarm/saved/";  // + name = CSI ID

// A task that waits for the volume goes first.
constexpr absl::Duration kUnusedFor = absl::Seconds(3);
// Every manager must have noted the saved record before the old one goes, or after a change of
// leader the create would reach the plugin.
constexpr absl::Duration kSavedFor = absl::Seconds(5);

// Swarm will never clear it, and nothing is attached for it.
bool IsDeadMark(const core::Ledger& ledger, const ClusterSnapshot& snapshot, const Volume& volume,
                const Publication& publication) {
  if (snapshot.FindNode(publication.node_id) == nullptr) {
    return IsNotedDetached(ledger, volume, publication.node_id);
  }
  return publication.phase == Phase::kAttaching &&
         CsiIdOf(ledger, snapshot, publication.node_id).empty();
}

bool IsPinned(const core::Ledger& ledger, const ClusterSnapshot& snapshot, const Volume& volume) {
  return !volume.publications.empty() && snapshot.UsesOf(volume.id).empty() &&
         std::all_of(
             volume.publications.begin(), volume.publications.end(),
             [&](const Publication& one) { return IsDeadMark(ledger, snapshot, volume, one); }) &&
         ledger.Steps(volume.csi_id, core::State::kAttached).empty();
}

// The volume is paused, so no task can be given it after this check.
async::Task<absl::Status> RemoveOld(const core::Ledger& ledger, Api& api,
                                    std::shared_ptr<const ClusterSnapshot> snapshot, Saved saved) {
  const absl::Status restorable = co_await api.CheckRestorable(saved);
  if (!restorable.ok()) co_return restorable;
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(saved.volume_id);
  if (!volume.ok()) co_return volume.status();
  if (volume->availability == Availability::kActive || !IsPinned(ledger, *snapshot, *volume)) {
    co_return absl::CancelledError("");
  }
  co_return co_await api.RemoveRecord(saved.volume_id);
}

async::Task<absl::Status> CreateNew(Api& api, Saved saved) {
  const absl::StatusOr<Volume> old = co_await api.InspectVolume(saved.volume_id);
  if (old.ok()) co_return absl::CancelledError("");
  if (!absl::IsNotFound(old.status())) co_return old.status();
  co_return co_await api.Restore(saved);
}

void Continue(ReconcilePass& pass, const Saved& saved) {
  Api& api = pass.api;
  const core::Ledger& ledger = pass.steward.ledger;
  const std::string& csi_id = saved.answer.id;
  const std::string key = "replace " + saved.config_id;
  const auto step = [&](const std::string& what, async::Task<absl::Status> change) {
    pass.Repair(key + " " + what, core::Mode::kOn, csi_id,
                {"replace", "replacing Swarm's record of " + saved.name + ": " + what},
                std::move(change));
  };
  const auto set = [&api](const Volume& volume, Availability availability) {
    return Ask([&api, volume, availability] { return api.SetAvailability(volume, availability); });
  };
  const bool noted_everywhere = pass.Lasted(key, kSavedFor);
  // One step at a time, each on a look that began after the last.
  if (pass.IsRepairing(key)) return pass.Expect();

  const std::vector<Volume>& volumes = *pass.snapshot.cluster.volumes;
  const auto volume = std::find_if(volumes.begin(), volumes.end(),
                                   [&](const Volume& one) { return one.name == saved.name; });
  if (volume == volumes.end()) return step("creating the new one", CreateNew(api, saved));
  if (volume->csi_id.empty()) return pass.Expect();
  if (volume->csi_id != csi_id) {
    return pass.Keep(csi_id, {"replace",
                              "the volume " + saved.name + " now names other storage, " +
                                  volume->csi_id + "; its data is still in " + csi_id,
                              "its old record is in: docker config inspect " + saved.config_id});
  }
  if (volume->id == saved.volume_id && IsPinned(ledger, pass.snapshot, *volume) &&
      pass.steward.policy.repairs.replace == core::Mode::kOn) {
    if (!noted_everywhere || !ledger.IsKept()) return;
    if (volume->availability == Availability::kActive) {
      return step("pausing the old one", set(*volume, Availability::kPause));
    }
    return step("removing the old one", RemoveOld(ledger, api, pass.shared_snapshot, saved));
  }
  // An operator's own change to the old record stands, unless it looks like the shim's pause.
  const Availability left =
      volume->id == saved.volume_id ? Availability::kPause : Availability::kActive;
  if (volume->availability == left && left != saved.availability) {
    return step("restoring its availability", set(*volume, saved.availability));
  }
  step("discarding the saved copy", Ask([&api, saved] { return api.Discard(saved); }));
}

void NoteSaved(ReconcilePass& pass) {
  core::Ledger& ledger = pass.steward.ledger;
  const std::vector<std::string> noted = ledger.NoteKeys(kSavedNote);
  std::set<std::string> stale(noted.begin(), noted.end());
  for (const Saved& saved : *pass.snapshot.cluster.saved) {
    ledger.Note(std::string(kSavedNote) + saved.name, saved.answer.id);
    ForgetRecord(ledger, saved.answer.id);
    stale.erase(saved.name);
  }
  for (const std::string& name : stale) {
    const std::string key = std::string(kSavedNote) + name;
    // A list can leave one out, so only one that keeps doing so is believed.
    const bool created = !pass.snapshot.RecordsOf(ledger.notes().at(key)).empty();
    if (pass.Lasted(key, created ? kSettled : absl::Minutes(1))) ledger.Note(key, std::nullopt);
  }
}

void ExplainUnknownNodes(ReconcilePass& pass, const Volume& volume) {
  const core::Ledger& ledger = pass.steward.ledger;
  for (const Publication& publication : volume.publications) {
    const std::string& node_id = publication.node_id;
    if (pass.snapshot.FindNode(node_id) != nullptr || IsNotedDetached(ledger, volume, node_id) ||
        !CsiIdOf(ledger, pass.snapshot, node_id).empty()) {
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

void ReconcileRecords(ReconcilePass& pass) {
  const core::Ledger& ledger = pass.steward.ledger;
  NoteSaved(pass);
  for (const Saved& saved : *pass.snapshot.cluster.saved) {
    if (saved.readable) {
      Continue(pass, saved);
    } else {
      pass.Keep("", {"replace",
                     "the saved record of " + saved.name +
                         " is in a format that this shim "
                         "does not know, and is left alone",
                     "upgrade csi-shim on this node"});
    }
  }
  for (const Volume* volume : pass.snapshot.volumes()) {
    ExplainUnknownNodes(pass, *volume);
    if (!IsPinned(ledger, pass.snapshot, *volume) || IsBeingReplaced(ledger, volume->name))
      continue;
    const std::string key = "save " + volume->id;
    if (!pass.Lasted(key, kUnusedFor) || !ledger.IsKept()) continue;
    pass.Repair(key, pass.steward.policy.repairs.replace, volume->csi_id,
                {"replace", "replacing Swarm's record of " + volume->name + ", which node " +
                                pass.NodeName(volume->publications.front().node_id) +
                                " keeps \"in use\" for good: saving it"},
                Ask([&api = pass.api, id = volume->id] { return api.Save(id); }));
  }
}

bool IsBeingReplaced(const core::Ledger& ledger, const std::string& name) {
  return ledger.notes().contains(std::string(kSavedNote) + name);
}

bool HasSavedRecord(const core::Ledger& ledger, const std::string& csi_id) {
  for (const std::string& name : ledger.NoteKeys(kSavedNote)) {
    if (ledger.notes().at(std::string(kSavedNote) + name) == csi_id) return true;
  }
  return false;
}

}  // namespace shim::swarm
