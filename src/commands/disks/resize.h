#pragma once

#include "commands/disks/driver.h"

namespace shim::disks {

// Returns once the disk has grown, and its file system too if a node has it mounted.
absl::StatusOr<api::Resized> Resize(const Driver& driver, const swarm::Volume& volume,
                                    int64_t bytes, const Patience& patience);

}  // namespace shim::disks
