#pragma once

// A volume that a copy or a restore has begun to fill is given to no task but the one that fills
// it.
namespace shim::core {

// That task's role. Its name begins with kFillPrefix.
inline constexpr char kFillRole[] = "fill";
inline constexpr char kFillPrefix[] = "csi-shim-fill-";

inline constexpr char kUnfinished[] = "the copy or restore into it is not finished";
inline constexpr char kUnfinishedRemedy[] =
    "if csi-shim schedule list does not show that under way, run its command again, or remove the "
    "volume";

}  // namespace shim::core
