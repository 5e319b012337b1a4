#include "engines/swarm/repairs/replace.h"

#include <algorithm>

#include "core/ports/plugin.h"
#include "engines/swarm/repairs/evidence.h"
#include "engines/swarm/sharing/stranded.h"
#include "engines/swarm/sharing/writers.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

// A holder is placed, and Swarm gives it the volume, well within this time.
constexpr absl::Duration kHolderPatience = absl::Seconds(3);
// A task that waits for the volume goes first.
constexpr absl::Duration kUnusedFor = absl::Seconds(3);
// Every manager must have noted the saved record before the old one goes, or after a change of
// leader the create would reach the plugin.
constexpr absl::Duration kSavedFor = absl::Seconds(5);
// A former leader's request has arrived by then, or never will.
constexpr absl::Duration kLateRequest = absl::Seconds(10);

// Swarm will never clear it, and nothing is attached for it.
bool IsDeadMark(const core::Ledger& ledger, const ClusterView& view, const Volume& volume,
                const Publication& publication) {
  if (view.FindNode(publication.node_id) == nullptr) {
    return IsNotedDetached(ledger, volume, publication.node_id);
  }
  // Swarm can overwrite a node's report that it has let go, and then never asks again.
  if (publication.declined && publication.phase == Phase::kUnmounting) return true;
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
  const bool withheld = kInactive.Has(ledger, volume.id);
  return withheld && !view.WaitingFor(volume).empty()
             ? "the scheduler still takes for paused or drained"
             : "";
}

// The drain fails if the record has changed, as it would have before any task could start.
async::Task<absl::Status> DrainBriefly(Api& api, Volume volume) {
  const absl::Status drained = co_await api.SetAvailability(volume, Availability::kDrain);
  if (!drained.ok()) co_return drained;
  const absl::StatusOr<Volume> now = co_await api.InspectVolume(volume.id);
  if (!now.ok()) co_return now.status();
  co_return co_await api.SetAvailability(*now, Availability::kActive);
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
  co_return co_await core::Change(api.RemoveRecord(saved.volume_id));
}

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
  co_return co_await core::Change(api.RemoveConfig(saved.config_id));
}

void Continue(ReconcilePass& pass, const Saved& saved, bool new_term) {
  Api& api = pass.api;
  const core::Ledger& ledger = pass.ledger;
  const std::string& csi_id = saved.answer.id;
  const std::string key = "replace " + saved.config_id;
  const auto step = [&](const std::string& what, core::Repair change) {
    pass.Repair(key + " " + what, core::Mode::kOn, csi_id,
                {"replace", "mending Swarm's record of " + saved.name + ": " + what},
                std::move(change));
  };
  const auto set = [&api](const Volume& volume, Availability availability) {
    return Ask([&api, volume, availability] { return api.SetAvailability(volume, availability); });
  };
  const bool noted_everywhere = pass.view.managers() == 1 || pass.Lasted(key, kSavedFor);
  // One step at a time, each on a view that began after the last.
  if (pass.state.scheduler.IsBusy(key)) return pass.Expect();

  const std::vector<Volume>& volumes = *pass.view.cluster.volumes;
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
  const core::Repairs& repairs = pass.policy.repairs;
  const bool old = volume->id == saved.volume_id;
  const bool active = volume->availability == Availability::kActive;
  if (old && repairs.replace == core::Mode::kOn &&
      !ReasonToReplace(ledger, pass.view, *volume).empty()) {
    if (!pass.view.UsesOf(volume->id).empty()) {
      return step("draining the old one", set(*volume, Availability::kDrain));
    }
    if ((!noted_everywhere && !volume->untagged) || !ledger.IsKept()) return;
    if (active) return step("pausing the old one", set(*volume, Availability::kPause));
    if (!noted_everywhere) return;
    return step("removing the old one", RemoveOld(ledger, api, pass.shared_view, saved));
  }
  const bool may_hold = old && repairs.guard == core::Mode::kOn;
  if (const Node* node = ForgottenWriter(ledger, pass.view, *volume, !active);
      node != nullptr && may_hold) {
    if (!active) return;
    return pass.Repair(key + " hold", core::Mode::kOn, csi_id,
                       {"one-writer", "pausing " + saved.name + ", because a removed service may " +
                                          "still write to it on node " + node->name},
                       set(*volume, Availability::kPause));
  }
  // One list that leaves that node out must not end the pause.
  if (may_hold && !active && !volume->publications.empty() && !pass.Lasted(key + " over", kSettled))
    return;
  if (const Task* task = StrandedTask(pass.view, *volume); task != nullptr && old && active) {
    return pass.Repair(
        key + " drain", repairs.wake, csi_id,
        {"wake", "draining " + saved.name + " for a moment, so that Swarm replaces " +
                     pass.view.NameOf(*task) + ", for which it does not publish it"},
        core::Change(DrainBriefly(api, *volume)));
  }
  // Docker removes a record whatever its version, so a late removal would take it from a new user.
  if (old && !active && new_term) return pass.Expect();
  // An operator's own change stands, unless it looks like one of the shim's.
  if (active != old && volume->availability != saved.availability) {
    return step("restoring its availability", set(*volume, saved.availability));
  }
  step("discarding the saved copy", Discard(api, saved, *volume));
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

void Begin(ReconcilePass& pass, const Volume& volume) {
  const core::Ledger& ledger = pass.ledger;
  const core::Repairs& repairs = pass.policy.repairs;
  const std::string key = "save " + volume.id;
  const auto save = [&](core::Mode mode, const core::Reason& why) {
    pass.Repair(key, mode, volume.csi_id, why,
                Ask([&api = pass.api, id = volume.id] { return api.Save(id); }));
  };
  const bool active = volume.availability == Availability::kActive;
  if (const std::string reason = ReasonToReplace(ledger, pass.view, volume); !reason.empty()) {
    const bool urgent = volume.untagged;
    if (!urgent && volume.publications.empty() && !active) return;  // The operator wants it so.
    if ((!urgent && !pass.Lasted(key, kUnusedFor)) || !ledger.IsKept()) return;
    save(repairs.replace, {"replace", "replacing Swarm's record of " + volume.name + ", which " +
                                          reason + ": saving it"});
  } else if (const Node* node = ForgottenWriter(ledger, pass.view, volume, false);
             node != nullptr && active) {
    // A list may have left its tasks out, but there is no time to lose for one that it shows.
    if (pass.view.UserOn(volume.id, node->id) == nullptr &&
        !pass.Lasted("forgotten " + volume.id, kSettled))
      return;
    save(repairs.guard, {"one-writer", "saving Swarm's record of " + volume.name +
                                           ", to pause it while node " + node->name + " is down"});
  } else if (const Task* task = StrandedTask(pass.view, volume); task != nullptr && active) {
    const bool counted = volume.sharing == Sharing::kNone && task->slot != 0;
    if (!pass.Lasted("alone " + task->id, counted ? kSettled : kHolderPatience)) return;
    save(repairs.wake, {"wake", "saving Swarm's record of " + volume.name +
                                    ", which it does not publish for " + pass.view.NameOf(*task)});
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
    pass.Keep(
        volume.csi_id,
        {"replace", "it was paused when the leader started, so the scheduler may still withhold it",
         "restart dockerd on the leader, or stop the volume's other users for a moment"},
        /*stuck=*/false);
  }
}

// Only the operator can name a removed node whose CSI ID was never seen, and only a detach needs
// it.
void ReviewUnknownNodes(ReconcilePass& pass, core::Plugin& plugin, const Volume& volume) {
  core::Ledger& ledger = pass.ledger;
  for (const Publication& publication : volume.publications) {
    const std::string& node_id = publication.node_id;
    if (pass.view.FindNode(node_id) != nullptr || IsNotedDetached(ledger, volume, node_id) ||
        !CsiIdOf(ledger, pass.view, node_id).empty()) {
      continue;
    }
    const auto facts = plugin.Facts();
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

void ReconcileRecords(ReconcilePass& pass, core::Plugin& plugin) {
  const core::Ledger& ledger = pass.ledger;
  NoteSaved(pass);
  NoteInactive(pass);
  const bool new_term = pass.view.leads() && pass.Lasted("term", absl::ZeroDuration()) &&
                        pass.view.asked < pass.state.scheduler.FirstFound("term") + kLateRequest;
  for (const Saved& saved : *pass.view.cluster.saved) {
    if (saved.readable) {
      Continue(pass, saved, new_term);
    } else {
      pass.Keep("", {"replace",
                     "the saved record of " + saved.name +
                         " is in a format that this shim "
                         "does not know, and is left alone",
                     "upgrade csi-shim on this node"});
    }
  }
  for (const Volume* volume : pass.view.volumes()) {
    ReviewUnknownNodes(pass, plugin, *volume);
    ExplainWithheld(pass, *volume);
    if (!kSaved.Has(ledger, volume->name)) Begin(pass, *volume);
  }
}

}  // namespace shim::swarm
