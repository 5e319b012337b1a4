#include "swarm/replacing.h"

#include <algorithm>

#include "swarm/nodes.h"
#include "swarm/verdict.h"

namespace shim::swarm {
namespace {

constexpr std::string_view kSavedNote = "swarm/saved/";  // + name = CSI ID

// A task that waits for the volume goes first.
constexpr absl::Duration kUnusedFor = absl::Seconds(3);
// Every manager must have noted the saved record before the old one goes, or after a change of
// leader the create would reach the plugin.
constexpr absl::Duration kSavedFor = absl::Seconds(5);

// Swarm will never clear it, and nothing is attached for it.
bool IsDeadMark(const core::Book& book, const Survey& survey, const Volume& volume,
                const Publication& publication) {
  if (survey.FindNode(publication.node_id) == nullptr) {
    return IsNotedDetached(book, volume, publication.node_id);
  }
  return publication.phase == Phase::kAttaching &&
         CsiIdOf(book, survey, publication.node_id).empty();
}

bool IsPinned(const core::Book& book, const Survey& survey, const Volume& volume) {
  return !volume.publications.empty() && survey.UsesOf(volume.id).empty() &&
         std::all_of(
             volume.publications.begin(), volume.publications.end(),
             [&](const Publication& one) { return IsDeadMark(book, survey, volume, one); }) &&
         book.Steps(volume.csi_id, core::State::kAttached).empty();
}

// The volume is paused, so no task can be given it after this check.
flow::Task<absl::Status> RemoveOld(const core::Book& book, Api& api,
                                   std::shared_ptr<const Survey> survey, Saved saved) {
  const absl::Status restorable = co_await api.CheckRestorable(saved);
  if (!restorable.ok()) co_return restorable;
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(saved.volume_id);
  if (!volume.ok()) co_return volume.status();
  if (volume->availability == Availability::kActive || !IsPinned(book, *survey, *volume)) {
    co_return absl::CancelledError("");
  }
  co_return co_await api.RemoveRecord(saved.volume_id);
}

flow::Task<absl::Status> CreateNew(Api& api, Saved saved) {
  const absl::StatusOr<Volume> old = co_await api.InspectVolume(saved.volume_id);
  if (old.ok()) co_return absl::CancelledError("");
  if (!absl::IsNotFound(old.status())) co_return old.status();
  co_return co_await api.Restore(saved);
}

void Continue(Round& round, const Saved& saved) {
  Api& api = round.api;
  const core::Book& book = round.steward.book;
  const std::string& csi_id = saved.answer.id;
  const std::string key = "replace " + saved.config_id;
  const auto step = [&](const std::string& what, flow::Task<absl::Status> change) {
    round.Repair(key + " " + what, core::Mode::kOn, csi_id,
                 {"replace", "replacing Swarm's record of " + saved.name + ": " + what},
                 std::move(change));
  };
  const auto set = [&api](const Volume& volume, Availability availability) {
    return Ask([&api, volume, availability] { return api.SetAvailability(volume, availability); });
  };
  const bool noted_everywhere = round.Lasted(key, kSavedFor);
  // One step at a time, each on a look that began after the last.
  if (round.IsRepairing(key)) return round.Expect();

  const std::vector<Volume>& volumes = *round.survey.cluster.volumes;
  const auto volume = std::find_if(volumes.begin(), volumes.end(),
                                   [&](const Volume& one) { return one.name == saved.name; });
  if (volume == volumes.end()) return step("creating the new one", CreateNew(api, saved));
  if (volume->csi_id.empty()) return round.Expect();
  if (volume->csi_id != csi_id) {
    return round.Keep(csi_id, {"replace",
                               "the volume " + saved.name + " now names other storage, " +
                                   volume->csi_id + "; its data is still in " + csi_id,
                               "its old record is in: docker config inspect " + saved.config_id});
  }
  if (volume->id == saved.volume_id && IsPinned(book, round.survey, *volume) &&
      round.steward.policy.repairs.replace == core::Mode::kOn) {
    if (!noted_everywhere || !book.IsKept()) return;
    if (volume->availability == Availability::kActive) {
      return step("pausing the old one", set(*volume, Availability::kPause));
    }
    return step("removing the old one", RemoveOld(book, api, round.shared_survey, saved));
  }
  // An operator's own change to the old record stands, unless it looks like the shim's pause.
  const Availability left =
      volume->id == saved.volume_id ? Availability::kPause : Availability::kActive;
  if (volume->availability == left && left != saved.availability) {
    return step("restoring its availability", set(*volume, saved.availability));
  }
  step("discarding the saved copy", Ask([&api, saved] { return api.Discard(saved); }));
}

void NoteSaved(Round& round) {
  core::Book& book = round.steward.book;
  const std::vector<std::string> noted = book.NoteKeys(kSavedNote);
  std::set<std::string> stale(noted.begin(), noted.end());
  for (const Saved& saved : *round.survey.cluster.saved) {
    book.Note(std::string(kSavedNote) + saved.name, saved.answer.id);
    ForgetRecord(book, saved.answer.id);
    stale.erase(saved.name);
  }
  for (const std::string& name : stale) {
    const std::string key = std::string(kSavedNote) + name;
    // A list can leave one out, so only one that keeps doing so is believed.
    const bool created = !round.survey.RecordsOf(book.notes().at(key)).empty();
    if (round.Lasted(key, created ? kSettled : absl::Minutes(1))) book.Note(key, std::nullopt);
  }
}

void ExplainUnknownNodes(Round& round, const Volume& volume) {
  const core::Book& book = round.steward.book;
  for (const Publication& publication : volume.publications) {
    const std::string& node_id = publication.node_id;
    if (round.survey.FindNode(node_id) != nullptr || IsNotedDetached(book, volume, node_id) ||
        !CsiIdOf(book, round.survey, node_id).empty()) {
      continue;
    }
    round.Keep(volume.csi_id, {"detach",
                               "it may be attached to node " + node_id +
                                   ", which was removed before this shim learnt its CSI ID",
                               "give the ID that the plugin knew that node by: csi-shim release " +
                                   volume.name + " --node-gone CSI-ID"});
  }
}

}  // namespace

void TendRecords(Round& round) {
  const core::Book& book = round.steward.book;
  NoteSaved(round);
  for (const Saved& saved : *round.survey.cluster.saved) {
    if (saved.readable) {
      Continue(round, saved);
    } else {
      round.Keep("", {"replace",
                      "the saved record of " + saved.name +
                          " is in a format that this shim "
                          "does not know, and is left alone",
                      "upgrade csi-shim on this node"});
    }
  }
  for (const Volume* volume : round.survey.volumes()) {
    ExplainUnknownNodes(round, *volume);
    if (!IsPinned(book, round.survey, *volume) || IsBeingReplaced(book, volume->name)) continue;
    const std::string key = "save " + volume->id;
    if (!round.Lasted(key, kUnusedFor) || !book.IsKept()) continue;
    round.Repair(key, round.steward.policy.repairs.replace, volume->csi_id,
                 {"replace", "replacing Swarm's record of " + volume->name + ", which node " +
                                 round.NodeName(volume->publications.front().node_id) +
                                 " keeps \"in use\" for good: saving it"},
                 Ask([&api = round.api, id = volume->id] { return api.Save(id); }));
  }
}

bool IsBeingReplaced(const core::Book& book, const std::string& name) {
  return book.notes().contains(std::string(kSavedNote) + name);
}

bool HasSavedRecord(const core::Book& book, const std::string& csi_id) {
  for (const std::string& name : book.NoteKeys(kSavedNote)) {
    if (book.notes().at(std::string(kSavedNote) + name) == csi_id) return true;
  }
  return false;
}

}  // namespace shim::swarm
