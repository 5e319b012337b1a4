#pragma once

#include "commands/mover/platform.h"

// The tasks that run restic, and what they print. Each is a script for the image's sh, and does no
// harm if it runs twice.
namespace shim::mover::restic {

inline constexpr char kDefaultImage[] = "restic/restic:0.18.1";
inline constexpr int kIncomplete = 3;  // Its exit status when it could not read every file.

// It refuses what would put a password into the store, or a backup into a container.
absl::Status CheckRepository(const std::string& repository);

// It makes the repository if there is none.
tasks::Spec Backup(const pb::Order& order, const Volume& volume, const tasks::Mount& mount);
tasks::Spec Restore(const pb::Order& order, const std::string& id, const tasks::Mount& mount);
tasks::Spec List(const pb::Order& order);
tasks::Spec Forget(const pb::Order& order, const std::string& id);
// Only that disk's backups count, so another cluster's volume of that name never outdates them.
tasks::Spec Prune(const pb::Order& order, const Volume& volume);
// After a task of this run was cut short. `undo` also forgets the backup that it may have made.
tasks::Spec Unlock(const pb::Order& order, bool undo);

// The oldest first.
std::vector<pb::Backup> BackupsIn(const std::string& output);
std::vector<std::string> RemovedIn(const std::string& output);
std::string ProgressIn(const std::string& output, const std::string& verb);
std::string ErrorIn(const std::string& output);

}  // namespace shim::mover::restic
