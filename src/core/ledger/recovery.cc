#include "core/ledger/recovery.h"

#include <algorithm>

namespace shim::core {

// Times are capped throughout, because the clock may have been set back.
Volume Recover(Volume volume, const Restart& restart) {
  volume.changed = std::min(volume.changed, restart.now);
  if (restart.behind) volume.unstaged = false;
  for (Step& step : volume.steps) {
    step.since = std::min(step.since, restart.now);
    step.may_land_until = std::min(step.may_land_until, restart.now + restart.settle_time);
    if (restart.rebooted && step.level != Level::kAttached) {
      step.Apply(StepEvent::kDoubted);
      step.may_land_until = absl::UnixEpoch();
    }
    // The engine repeats a detach that a crash cut short, but a power cut may also have taken the
    // outcome of one that was answered.
    if (restart.rebooted && step.level == Level::kAttached && step.needs_cleanup())
      step.state = StepState::kUndone;
    if (!restart.behind) continue;
    // The engine may have taken the step again unrecorded, so the ledger alone justifies no undo.
    step.Reopen();
    step.hearsay = step.level == Level::kAttached;
  }
  return volume;
}

Creation Recover(Creation creation, const Restart& restart) {
  creation.time = std::min(creation.time, restart.now);
  if (creation.pending) creation.lost_at = restart.now;
  creation.pending = false;
  creation.hearsay = creation.hearsay || restart.behind;
  return creation;
}

}  // namespace shim::core
