#pragma once

#include <string>

// What the engines' rules and the core have to tell the operator. A Report gathers it.
namespace shim::core {

// Something that is off, degraded or withheld, and what the operator can do about it.
struct Notice {
  std::string topic;  // A fixed word, such as "ledger" or "engine-api".
  std::string text;
  std::string remedy;
  std::string host;      // Where to look next, if that is another host.
  bool problem = false;  // `doctor` fails on it. Any other is a warning.

  bool operator==(const Notice&) const = default;
};

// The engine has killed the plugin before it was healthy. `host` is where.
inline constexpr char kSlowStartTopic[] = "slow-start";
// The engine goes by the capabilities that the plugin had before it got the shim.
inline constexpr char kOldCapabilitiesTopic[] = "old-capabilities";
// The plugin's mounts cannot be seen, by the shim or by the engine.
inline constexpr char kMountsTopic[] = "mounts";
// A run has failed or is missed, and a volume is left half filled.
inline constexpr char kBackupTopic[] = "backup";
inline constexpr char kUnfinishedTopic[] = "unfinished";

// What only `doctor` says, as no volume has come to harm yet.
struct Remark {
  Notice notice;
  bool warning = false;
};

// The engine's own record that a volume is on a node, or on its way to or from it.
struct Claim {
  enum class Phase { kAttaching, kInUse, kUnmounting, kDetaching };

  std::string node;  // As NodeReport::engine_id, also if the cluster no longer lists it.
  Phase phase = Phase::kInUse;
};

// A published volume that its containers cannot rely on.
struct SickMount {
  std::string path;
  std::string cause;  // "lost", "dead", "hung" or "abnormal".
  std::string text;
  std::string remedy;
  std::string node;  // As NodeReport::engine_id. Empty for this node.

  bool operator==(const SickMount&) const = default;
};

}  // namespace shim::core
