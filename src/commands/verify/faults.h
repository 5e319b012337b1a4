#pragma once

#include <string>

#include "commands/verify/task.h"

// What a task's finding says of the plugin, and what to do about it.
namespace shim::verify {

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
