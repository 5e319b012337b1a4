#pragma once

#include <map>
#include <set>

#include "commands/inspect/inventory.h"

namespace shim::inspect {

struct Goal {
  std::vector<std::string> volumes;  // All of the node's, if there are none.
  std::string node;                  // Every node, if it is empty.
  bool reattached = false;           // They must then be attached to another node.
};

// Checks one inventory after another against a goal. It does no I/O.
class GoalTracker {
 public:
  explicit GoalTracker(Goal goal) : goal_(std::move(goal)) {}

  // The goal is reached when nothing is `left`. An `error` means that more waiting is of no use.
  api::Waited Update(const std::vector<Plugin>& plugins);

  // A shim has not yet asked its engine since the wait began, so its report cannot end the wait.
  bool stale() const { return stale_; }

 private:
  struct Tracked {
    std::string name;
    std::set<std::string> from;  // The nodes that it has to leave; all, if there are none.
  };

  absl::Status Begin(const std::vector<Plugin>& plugins);
  absl::Status CheckNode(const std::vector<Plugin>& plugins);
  std::string NodeIn(const Plugin& plugin) const;
  void Track(const Plugin& plugin, const api::Volume& volume);
  void Check(const Plugin& plugin, api::Waited& waited);
  std::string OutOfView(const Plugin& plugin) const;
  void Warn(const Plugin& plugin, api::Waited& waited) const;

  const Goal goal_;
  bool begun_ = false;
  bool node_known_ = false;
  bool stale_ = false;
  std::map<std::string, absl::Time> first_update_;  // By plugin, on its shim's clock.
  std::map<std::string, std::map<std::string, Tracked>> tracked_;  // By plugin and volume ID.
};

}  // namespace shim::inspect
