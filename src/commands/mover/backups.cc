#include "commands/mover/backups.h"

#include <absl/strings/str_cat.h>

#include "commands/mover/copies.h"
#include "commands/mover/restic.h"
#include "commands/mover/volumes.h"

namespace shim::mover {
namespace {

// A Nomad Variable holds 64 KiB.
constexpr size_t kMostListed = 400;
constexpr absl::Duration kLongestUnlock = absl::Minutes(1);

absl::Status RunRestic(Control& control, RunTask& task, const std::string& verb,
                       const std::function<absl::Status()>& check = absl::OkStatus) {
  const bool locks = task.spec.role != "list";
  const bool earlier = control.run().may_lock();
  control.run().set_may_lock(earlier || locks);
  const auto progress = [&](const std::string& output) -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(check());
    return restic::ProgressIn(output, verb);
  };
  const absl::Status finished = task.Finish(progress, /*whole_output=*/true);
  const std::optional<int64_t> exit_status = task.state().exit_status;
  if (exit_status ? finished.ok() && exit_status != restic::kIncomplete
                  : !task.may_have_run() && !absl::IsCancelled(finished)) {
    control.run().set_may_lock(earlier && !exit_status);
  }
  RETURN_IF_ERROR(finished);
  return task.has_succeeded() ? absl::OkStatus() : task.Failure(restic::ErrorIn(task.output()));
}

absl::StatusOr<std::vector<pb::Backup>> AllBackups(Control& control) {
  RunTask task(control, restic::List(control.order()));
  RETURN_IF_ERROR(RunRestic(control, task, "reading the repository"));
  return restic::BackupsIn(task.output());
}

bool IsOf(const pb::Backup& backup, const std::string& volume) {
  return backup.volume() == volume || backup.volume() + "@default" == volume;
}

// It is noted in the run, so that a later runner takes the same one.
absl::StatusOr<pb::Backup> Choose(Control& control, bool or_latest) {
  if (!control.outcome().backups().empty()) return control.outcome().backups(0);
  const std::string& subject = control.request().subject();
  ASSIGN_OR_RETURN(const std::vector<pb::Backup> all, AllBackups(control));
  for (const bool by_id : {true, false}) {
    const auto found = std::find_if(all.rbegin(), all.rend(), [&](const pb::Backup& one) {
      return by_id ? one.id() == subject : or_latest && IsOf(one, subject);
    });
    if (found != all.rend()) return *control.outcome().add_backups() = *found;
  }
  return absl::NotFoundError(absl::StrCat("the repository has no backup ",
                                          or_latest ? "of or named " : "", subject,
                                          ": see csi-shim backup list"));
}

}  // namespace

absl::Status Backup(Control& control) {
  ASSIGN_OR_RETURN(const Volume source, FindSource(control));
  ASSIGN_OR_RETURN(const Volume read, HoldStill(control, source, /*prefers_scratch=*/true));
  RunTask task(control, restic::Backup(control.order(), source, read.mount), read.name);
  RETURN_IF_ERROR(
      RunRestic(control, task, "backing up", [&] { return CheckStill(control, source); }));
  const std::vector<pb::Backup> made = restic::BackupsIn(task.output());
  if (made.empty()) return absl::DataLossError("restic has ended without naming a backup");
  pb::LastBackup last;
  last.set_driver(source.driver);
  last.set_volume_id(source.csi_id);
  *last.mutable_backup() = made.back();
  last.mutable_backup()->set_volume(source.name);
  *last.mutable_backup()->mutable_time() = control.run().started();
  *control.outcome().add_backups() = last.backup();
  // It is made, so a cancellation comes too late.
  control.insists = true;
  return control.Do([&] { return Put(control.platform.store(), last); });
}

absl::Status PruneBackups(Control& control) {
  ASSIGN_OR_RETURN(const Volume source, FindSource(control));
  RunTask task(control, restic::Prune(control.order(), source));
  RETURN_IF_ERROR(RunRestic(control, task, "removing old backups"));
  for (const std::string& id : restic::RemovedIn(task.output())) control.outcome().add_removed(id);
  return absl::OkStatus();
}

absl::Status Restore(Control& control) {
  ASSIGN_OR_RETURN(const pb::Backup backup, Choose(control, /*or_latest=*/true));
  ASSIGN_OR_RETURN(const Volume target, ReserveTarget(control));
  RunTask task(control, restic::Restore(control.order(), backup.id(), target.mount), target.name);
  return Fill(control, task, [&] { return RunRestic(control, task, "restoring"); });
}

absl::Status ListBackups(Control& control) {
  ASSIGN_OR_RETURN(std::vector<pb::Backup> all, AllBackups(control));
  const std::string& volume = control.request().subject();
  std::erase_if(all, [&](const pb::Backup& one) { return !volume.empty() && !IsOf(one, volume); });
  if (all.size() > kMostListed) {
    control.outcome().add_warnings(absl::StrCat("the oldest ", all.size() - kMostListed,
                                                " are left out; restic snapshots lists them all"));
    all.erase(all.begin(), all.end() - kMostListed);
  }
  control.outcome().mutable_backups()->Assign(all.begin(), all.end());
  return absl::OkStatus();
}

absl::Status ForgetBackup(Control& control) {
  ASSIGN_OR_RETURN(const pb::Backup backup, Choose(control, /*or_latest=*/false));
  // First, because it must never stand for a backup that is gone.
  const Store& store = control.platform.store();
  ASSIGN_OR_RETURN(const auto entries,
                   control.Get([&] { return store.List(control.order().driver()); }));
  for (const pb::LastBackup& last : AllOf<pb::LastBackup>(entries)) {
    if (last.backup().id() == backup.id())
      RETURN_IF_ERROR(control.Do([&] { return Erase(store, last); }));
  }
  RunTask task(control, restic::Forget(control.order(), backup.id()));
  return RunRestic(control, task, "removing it");
}

absl::Status Unlock(Control& control) {
  RunTask task(control, restic::Unlock(control.order(), control.outcome().backups().empty()));
  RETURN_IF_ERROR(task.Start());
  const auto look = [&]() -> absl::StatusOr<std::string> {
    RETURN_IF_ERROR(task.Look().status());
    return task.has_ended() ? "" : "removing restic's lock";
  };
  RETURN_IF_ERROR(control.Await(look, kLongestUnlock));
  return task.has_succeeded() ? absl::OkStatus() : task.Failure(restic::ErrorIn(task.output()));
}

}  // namespace shim::mover
