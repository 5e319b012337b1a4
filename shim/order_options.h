#pragma once

#include "command.h"
#include "commands/inspect/terminal.h"
#include "commands/mover/orders.h"

// What the commands share that have the shim carry out an order.
namespace shim {

// An engine that this host can reach.
struct Engine {
  std::shared_ptr<const mover::Platform> platform;
  std::vector<std::string> drivers;  // Those that have a shim on this host.
  bool nomad = false;
  bool standalone = false;
};

// Those of this host's shims. Without any, Nomad if NOMAD_ADDR is set, and else Docker.
absl::StatusOr<std::vector<Engine>> EnginesFor(const Arguments& arguments);

struct Located {
  Engine engine;
  mover::Volume volume;
};
absl::StatusOr<Located> Locate(const std::vector<Engine>& engines, const std::string& volume);

// Sets the request's target, which --driver and --opt create if it is missing. Gives its engine.
absl::StatusOr<Engine> SetTarget(const Arguments& arguments, const std::vector<Engine>& engines,
                                 const std::string& target, mover::pb::Request& request);

// --keep goes into the request. Gives --every, or zero.
absl::StatusOr<absl::Duration> ReadSchedule(const Arguments& arguments,
                                            mover::pb::Request& request);
Option EveryOption();
Option KeepOption(const std::string& what);

// It catches interrupts, and has no deadline unless --timeout gives one.
absl::StatusOr<disks::Patience> OrderPatience(const Arguments& arguments);

// Prints the warnings, and gives the outcome's error.
absl::Status Conclude(const mover::pb::Outcome& outcome);

// If `every` is not zero, stores the schedule and says so.
absl::Status KeepSchedule(const Arguments& arguments, const Located& source,
                          const mover::pb::Request& request, absl::Duration every);

}  // namespace shim
