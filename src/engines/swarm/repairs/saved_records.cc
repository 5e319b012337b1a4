#include "engines/swarm/repairs/saved_records.h"

#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// Every manager must have noted the saved record before the old one goes, or after a change of
// leader the create would reach the plugin.
constexpr absl::Duration kSavedFor = absl::Seconds(5);

core::Repair CreateNew(Api& api, Saved saved) {
  const absl::StatusOr<Volume> old = co_await api.InspectVolume(saved.volume_id);
  if (old.ok()) co_return core::Outcome::kUnchanged;
  if (!absl::IsNotFound(old.status())) co_return old.status();
  co_return co_await core::Change(api.Restore(saved));
}

// Writing the old record once more makes a former leader's pause or drain fail if it comes late.
core::Repair Discard(Api& api, Saved saved, Volume volume) {
  if (volume.id == saved.volume_id) {
    const absl::Status written = co_await api.SetAvailability(volume, volume.availability);
    if (!written.ok()) co_return written;
  }
  co_return co_await core::Change(api.Remove(Kind::kConfig, saved.config_id));
}

void Continue(ReconcilePass& pass, const Saved& saved, bool new_term,
              std::initializer_list<RecordRepair> repairs) {
  SavedRecord record = {pass, saved};
  record.known_everywhere = pass.view.managers() == 1 || pass.Lasted(record.key, kSavedFor);
  // One step at a time, each on a view that began after the last.
  if (pass.state.scheduler.IsBusy(record.key)) return pass.Expect();
  const std::vector<Volume>& volumes = *pass.view.cluster.volumes;
  const auto volume = std::ranges::find(volumes, saved.name, &Volume::name);
  if (volume == volumes.end())
    return record.Step("creating the new one", CreateNew(pass.api, saved));
  if (volume->csi_id.empty()) return pass.Expect();
  if (const std::string& csi_id = saved.answer.id; volume->csi_id != csi_id) {
    return pass.Keep(csi_id, {"replace",
                              "the volume " + saved.name + " now names other storage, " +
                                  volume->csi_id + "; its data is still in " + csi_id,
                              "its old record is in: docker config inspect " + saved.config_id});
  }
  const bool old = volume->id == saved.volume_id;
  const bool active = volume->availability == Availability::kActive;
  for (const RecordRepair& repair : repairs) {
    if (old && repair.proceed(record, *volume)) return;
  }
  // Docker removes a record whatever its version, so a late removal would take it from a new user.
  if (old && !active && new_term) return pass.Expect();
  // An operator's own change stands, unless it looks like one of the shim's.
  if (active != old && volume->availability != saved.availability)
    return record.Set("restoring its availability", *volume, saved.availability);
  record.Step("discarding the saved copy", Discard(pass.api, saved, *volume));
}

void NoteSaved(ReconcilePass& pass) {
  core::Ledger& ledger = pass.ledger;
  std::vector<std::string> stale = kSaved.Keys(ledger);
  for (const Saved& saved : *pass.view.cluster.saved) {
    kSaved.Set(ledger, saved.name, saved.answer.id);
    kRecords.Erase(ledger, saved.answer.id);
    std::erase(stale, saved.name);
  }
  for (const std::string& name : stale) {
    // A list can leave one out, so only one that keeps doing so is believed.
    const bool created = !pass.view.RecordsOf(*kSaved.Get(ledger, name)).empty();
    if (pass.Lasted("discarded " + name, created ? kSettled : absl::Minutes(1)))
      kSaved.Erase(ledger, name);
  }
}

}  // namespace

void SavedRecord::Step(const std::string& what, core::Repair change) const {
  pass.Repair(key + " " + what, core::Mode::kOn, saved.answer.id,
              {"replace", "mending Swarm's record of " + saved.name + ": " + what},
              std::move(change));
}

void SavedRecord::Set(const std::string& what, const Volume& volume,
                      Availability availability) const {
  Step(what, Ask([&api = pass.api, volume, availability] {
         return api.SetAvailability(volume, availability);
       }));
}

void SaveRecord(ReconcilePass& pass, const Volume& volume, core::Mode mode,
                const core::Reason& why) {
  pass.Repair("save " + volume.id, mode, volume.csi_id, why,
              Ask([&api = pass.api, id = volume.id] { return api.Save(id); }));
}

void ReconcileSavedRecords(ReconcilePass& pass, std::initializer_list<RecordRepair> repairs) {
  NoteSaved(pass);
  const bool new_term = pass.view.leads() && pass.Lasted("term", absl::ZeroDuration()) &&
                        pass.view.asked < pass.state.scheduler.FirstFound("term") + kLateRequest;
  for (const Saved& saved : *pass.view.cluster.saved) {
    if (saved.readable) {
      Continue(pass, saved, new_term, repairs);
    } else {
      pass.Keep("", {"replace",
                     "the saved record of " + saved.name +
                         " is in a format that this shim does not know, and is left alone",
                     "upgrade csi-shim on this node"});
    }
  }
  for (const Volume* volume : pass.view.volumes()) {
    for (const RecordRepair& repair : repairs) {
      if (kSaved.Has(pass.ledger, volume->name) || repair.begin(pass, *volume)) break;
    }
  }
}

}  // namespace shim::swarm
