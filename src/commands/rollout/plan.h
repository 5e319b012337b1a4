#pragma once

#include "commands/rollout/cluster.h"
#include "commands/rollout/messages.h"

// What a rollout tells the operator before it begins, and when it has ended.
namespace shim::rollout {

struct Planned {
  Node node;
  State state = State::kMissing;
  std::string skipped;  // Why, if it is.
  Report checked;

  bool changes() const {
    return state == State::kBare || state == State::kWrapped || state == State::kUnfinished;
  }
};

std::string Describe(const Planned& one, bool undo);

// Swarm alone ignores a volume's topology. A line for each that the shim will keep from a node.
std::vector<std::string> Confinements(const std::vector<Planned>& plan,
                                      const std::vector<swarm::Volume>& volumes);

// For a leader that has had to keep its shim.
std::vector<std::string> StepsToUndo(const std::vector<Planned>& plan, const Node& leader,
                                     const std::string& plugin);

}  // namespace shim::rollout
