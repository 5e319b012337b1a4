#pragma once

#include "commands/disks/driver.h"
#include "commands/mover/platform.h"

// What a command does with orders.
namespace shim::mover {

// Has the shim carry it out, and gives the outcome, which may hold an error. At an interrupt or at
// the deadline it cancels the run, and waits until that has cleaned up. A copy or a restore that is
// under way already is followed, and not begun again.
absl::StatusOr<pb::Outcome> CarryOutOnce(const Platform& platform, const std::string& driver,
                                         const pb::Request& request,
                                         const disks::Patience& patience);

// It takes the place of the one for that volume and repository. Its first run is one period away.
absl::StatusOr<pb::Order> Schedule(const Platform& platform, const std::string& driver,
                                   const pb::Request& request, absl::Duration every);

// Returns once it is gone. A run that is under way is cancelled, and cleans up first.
absl::Status EndOrder(const Platform& platform, const pb::Order& order,
                      const disks::Patience& patience);

}  // namespace shim::mover
