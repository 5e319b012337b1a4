#pragma once

#include "commands/mover/control.h"

namespace shim::mover {

absl::Status Backup(Control& control);
absl::Status PruneBackups(Control& control);
absl::Status Restore(Control& control);
absl::Status ListBackups(Control& control);
absl::Status ForgetBackup(Control& control);

// After one of restic's tasks was cut short.
absl::Status Unlock(Control& control);

}  // namespace shim::mover
