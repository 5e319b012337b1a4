#pragma once

#include <map>
#include <optional>
#include <string>

#include "commands/wrap/wrap.h"
#include "core/model/topology.h"

// What passes between the command on a manager and its jobs: an argument one way, and lines of the
// job's log the other way.
namespace shim::rollout {

// Where a job finds its node's root folder, and the new version of the plugin if there is one.
inline constexpr char kHostFolder[] = "/host";
inline constexpr char kSourceFolder[] = "source";

inline constexpr char kJobRole[] = "rollout";

// No call leads to a drained node. So a swap is given a waiting task with each of these roles, and
// the removal of one is the signal. kEnd ends the job where it is, and overrides the others.
inline constexpr char kBegin[] = "rollout-begin";
inline constexpr char kKeep[] = "rollout-keep";
inline constexpr char kRecall[] = "rollout-recall";
inline constexpr char kEnd[] = "rollout-end";

struct Order {
  bool swap = false;  // Else it only checks.
  std::string plugin;
  bool undo = false;
  bool has_source = false;
  bool bare = false;      // The check has found no shim on the node.
  wrap::Options options;  // Without a file or words.
  std::string config_text;
  std::map<std::string, std::string> volumes;  // CSI IDs by Swarm's, of those on that node.
};

std::string Encode(const Order& order);
absl::StatusOr<Order> DecodeOrder(const std::string& text);

enum class State {
  kMissing,
  kBare,
  kWrapped,     // With another shim, other options or other files than were asked for.
  kUnfinished,  // A swap was cut short.
  kAsAsked,
  kNeeded,     // Swarm needs this shim until its leader changes.
  kReady,      // The swap is about to wait for kBegin.
  kUnchecked,  // The new plugin runs, and the old one is kept until kKeep or kRecall.
};

struct Report {
  State state = State::kMissing;
  std::string error;
  std::string version;      // Of the job's program.
  std::string changes;      // From a check, in words.
  core::Segments topology;  // From the check of a bare plugin.
};

std::string Encode(const Report& report);
// Nothing for a line that is meant for people.
std::optional<Report> DecodeReport(const std::string& line);

}  // namespace shim::rollout
