#pragma once

#include "commands/mover/control.h"

// How a run gets a volume to read, or one to fill.
namespace shim::mover {

// The request's source, if that is whole and has files.
absl::StatusOr<Volume> FindSource(Control& control);

// A volume that holds what the source has at one moment, and that nothing writes to. It is a
// scratch volume, or else the source. `prefers_scratch` spares the source even while it is unused.
absl::StatusOr<Volume> HoldStill(Control& control, const Volume& source, bool prefers_scratch);
// An error if the source is read itself, and has got a writer.
absl::Status CheckStill(Control& control, const Volume& source);

// Notes the snapshot as the run's to remove, and waits until it is ready.
absl::StatusOr<Snapshot> TakeSnapshot(Control& control, const Volume& volume, Snapshot wanted);

// The request's target, created if need be, unused, and kept from all other tasks.
absl::StatusOr<Volume> ReserveTarget(Control& control);
// Lets those have it.
absl::Status FreeTarget(Control& control);

// Whether the plugin keeps refusing to create that volume.
bool IsRefused(const Control& control, const std::string& volume);

}  // namespace shim::mover
