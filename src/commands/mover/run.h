#pragma once

#include "commands/mover/control.h"

namespace shim::mover {

inline constexpr char kCleanUp[] = "clean-up";

// For a run or a runner.
std::string NewId();

// Whether it has a run, or one is due.
bool HasWork(const pb::Order& order, absl::Time now);

// Begins the order's run if one is due, or takes over the one that it has. Gives the order as it
// was stored, or nothing if there is no work.
struct Claim {
  pb::Order order;
  bool taken_over = false;
};
absl::StatusOr<std::optional<Claim>> ClaimRun(const Store& store, const pb::Order& order,
                                              const std::string& runner, const std::string& new_id,
                                              absl::Time now);

// Carries the run on from wherever it is, and cleans up after it. Gives nothing if it has lost the
// run before its end.
std::optional<pb::Outcome> CarryOut(const Platform& platform, const Site& site, const Claim& claim);

}  // namespace shim::mover
