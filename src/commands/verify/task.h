#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>

#include "commands/tasks/task.h"

// What a task of `verify` does in the volume. Under Swarm it is this program, and under Nomad a
// script.
namespace shim::verify {

struct Task {
  // What the volume must hold. If that is empty, the volume must be too, and gets files with owners
  // and modes.
  std::string expected;
  std::string text;    // What it is to hold afterwards. Empty to leave it.
  bool holds = false;  // It does nothing else, and runs until it is removed.
};

// Each is the task's exit status, because a node may keep no logs.
enum class Finding {
  kNone = 0,
  kMissing = 70,
  kUnusable = 71,
  kOtherText = 72,
  kNotEmpty = 73,  // Nothing was written.
  // With these, the text was as expected, and the new one is written.
  kOwnersChanged = 74,  // Or modes.
  kHoldsNoOwners = 75,
  kNoTools = 76,
};
std::optional<Finding> FindingOf(int64_t exit_status);

// Nothing until it has ended, or holds the volume.
absl::StatusOr<std::optional<Finding>> FindingIn(const tasks::State& state, bool holds);

// It gives an error where the script gives kUnusable.
absl::StatusOr<Finding> RunTask(const Task& task, const std::string& folder);
// The same for sh. It needs other programs only for owners and modes.
std::string Script(const Task& task, const std::string& folder);

// What a task's finding says of the plugin, and what to do about it.

// What the volume has been through since it was last found whole.
enum class Occasion {
  kCreated,
  kStagedAgain,  // On the node that wrote.
  kMoved,
  kCopied,       // It is the restore or the clone.
  kCopyRemoved,  // It is the source.
  kGrown,
};

std::string FaultOf(Finding finding, Occasion occasion);

inline constexpr char kCannotMountGrown[] =
    "the volume could be mounted until it grew, so do not resize yours; to grow ext4, a plugin "
    "needs CAP_SYS_RESOURCE, and may need a writable /sys";

}  // namespace shim::verify
