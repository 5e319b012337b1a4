#include "engines/swarm/sharing/pause.h"

#include "engines/swarm/sharing/occupancy.h"

namespace shim::swarm {
namespace {

bool Begin(ReconcilePass& pass, const Volume& volume) {
  const auto is_away = [&](const Publication& mark) { return !pass.view.IsUp(mark.node_id); };
  if (volume.availability != Availability::kActive ||
      std::ranges::none_of(volume.publications, is_away))
    return false;
  const Node* node =
      Occupancy(pass.view, pass.ledger, volume).ForgottenWriter(/*until_unmounted=*/false);
  if (node == nullptr) return false;
  // A list may have left its tasks out, but there is no time to lose for one that it shows.
  if (pass.view.UserOn(volume.id, node->id) != nullptr ||
      pass.Lasted("forgotten " + volume.id, kSettled)) {
    SaveRecord(pass, volume, pass.policy.repairs.guard,
               {"one-writer", "saving Swarm's record of " + volume.name +
                                  ", to pause it while node " + node->name + " is down"});
  }
  return true;
}

bool Proceed(const SavedRecord& record, const Volume& volume) {
  ReconcilePass& pass = record.pass;
  if (pass.policy.repairs.guard != core::Mode::kOn) return false;
  const bool paused = volume.availability != Availability::kActive;
  const Node* node = Occupancy(pass.view, pass.ledger, volume).ForgottenWriter(paused);
  // One list that leaves that node out must not end the pause.
  if (node == nullptr)
    return paused && !volume.publications.empty() && !pass.Lasted(record.key + " over", kSettled);
  if (!paused) {
    pass.Repair(record.key + " hold", core::Mode::kOn, volume.csi_id,
                {"one-writer", "pausing " + volume.name +
                                   ", because a removed service may still write to it on node " +
                                   node->name},
                Ask([&api = pass.api, volume] {
                  return api.SetAvailability(volume, Availability::kPause);
                }));
  }
  return true;
}

}  // namespace

const RecordRepair kPauseVolume = {Begin, Proceed};

}  // namespace shim::swarm
