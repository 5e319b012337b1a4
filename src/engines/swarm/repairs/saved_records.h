#pragma once

#include "engines/swarm/state/pass.h"

namespace shim::swarm {

// A former leader's request has arrived by then, or never will.
inline constexpr absl::Duration kLateRequest = absl::Seconds(10);

// Some repairs change Swarm's record of a volume. The record is first saved in a config, and each
// step is chosen from what the cluster shows, so any leader can finish what another began. At the
// end the record's availability is restored, and the config is discarded.
struct SavedRecord {
  void Step(const std::string& what, core::Repair change) const;
  void Set(const std::string& what, const Volume& volume, Availability availability) const;

  ReconcilePass& pass;
  const Saved& saved;
  const std::string key = "replace " + saved.config_id;
  bool known_everywhere = false;  // Every manager has had the time to note the config.
};

// One such repair. Both functions give false if it has nothing to do for that volume.
struct RecordRepair {
  // Calls SaveRecord when the time has come.
  bool (*begin)(ReconcilePass& pass, const Volume& volume);
  // While the record is the one that was saved.
  bool (*proceed)(const SavedRecord& record, const Volume& volume);
};

void SaveRecord(ReconcilePass& pass, const Volume& volume, core::Mode mode,
                const core::Reason& why);

// Of `repairs`, the first that has something to do has the volume.
void ReconcileSavedRecords(ReconcilePass& pass, std::initializer_list<RecordRepair> repairs);

}  // namespace shim::swarm
