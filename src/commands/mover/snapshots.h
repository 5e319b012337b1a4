#pragma once

#include "commands/mover/control.h"

// Snapshots by order: all of Nomad's, and those of Docker's schedules.
namespace shim::mover {

absl::Status CreateSnapshot(Control& control);
absl::Status PruneSnapshots(Control& control);
absl::Status RemoveSnapshot(Control& control);

}  // namespace shim::mover
