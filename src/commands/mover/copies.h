#pragma once

#include "commands/mover/run_tasks.h"

namespace shim::mover {

absl::Status Copy(Control& control);

// Runs `work`, whose task `fill` writes to the target, and notes whether the target may be freed.
absl::Status Fill(Control& control, const RunTask& fill, const std::function<absl::Status()>& work);

}  // namespace shim::mover
