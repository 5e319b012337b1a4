#include "commands/mover/volumes.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "commands/disks/snapshots.h"

namespace shim::mover {
namespace {

// A database may take long to shut down.
constexpr absl::Duration kLongestStop = absl::Minutes(30);

pb::Unfinished MarkOf(const std::string& driver, const std::string& volume) {
  pb::Unfinished mark;
  mark.set_driver(driver);
  mark.set_volume(volume);
  return mark;
}

std::string NamesOf(const std::vector<User>& users) {
  std::set<std::string> names;
  for (const User& user : users) names.insert(user.name);
  return absl::StrJoin(names, ", ");
}

absl::StatusOr<std::vector<User>> WritersOf(const Control& control, const Volume& volume) {
  ASSIGN_OR_RETURN(std::vector<User> users, control.platform.UsersOf(volume));
  std::erase_if(users, [](const User& user) { return !user.writes; });
  return users;
}

// Empty if it can make a volume of one moment's data.
std::string WhyNoScratch(const api::Offers& offers) {
  if (!offers.snapshots() && !offers.clones()) return "the plugin has neither snapshots nor clones";
  if (offers.snapshots_copy_files()) return "the plugin's snapshots only copy the live files";
  return offers.restore_drops_owners() ? "the plugin's restores lose owners and modes" : "";
}

// The stored error has gRPC's code only in words.
bool IsOnlySlow(const std::string& error) {
  const std::string words = absl::AsciiStrToLower(error);
  return absl::StrContains(words, "aborted") || absl::StrContains(words, "deadline");
}

absl::StatusOr<Volume> Create(Control& control, const NewVolume& wanted, absl::Duration patience) {
  RETURN_IF_ERROR(control.Do([&] { return control.platform.Create(wanted); }));
  Volume made;
  const auto look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(made, control.platform.Find(wanted.name));
    if (!made.csi_id.empty()) return "";
    if (!IsRefused(control, wanted.name)) return "creating the volume " + wanted.name;
    return absl::FailedPreconditionError(
        control.site.WaitFor(wanted.name).value_or(core::Wait()).error);
  };
  RETURN_IF_ERROR(control.Await(look, patience));
  return made;
}

absl::StatusOr<Volume> MakeScratch(Control& control, const Volume& source) {
  const api::Offers offers = control.site.offers();
  // It differs early, because some plugins cut a name short.
  const std::string id = absl::StrCat(kOwnPrefix, control.run().id(), swarm::kScratchSuffix);
  const std::string space =
      source.name.substr(std::min(source.name.rfind('@'), source.name.size()));
  NewVolume scratch = {id + space, source.driver, source.options, source.name};
  // None may lead to existing data, or leave a disk behind.
  for (const char* key :
       {"import", "from-snapshot", "from-volume", "keep", "size", "sharing", "scope"})
    scratch.options.erase(absl::StrCat("csi-shim.", key));
  for (auto& [key, value] : scratch.options) {
    for (const std::string& place : offers.place_options()) {
      if (absl::EqualsIgnoreCase(place, key)) value = id;
    }
  }
  if (offers.snapshots()) {
    scratch.snapshot = id;
    RETURN_IF_ERROR(TakeSnapshot(control, source, {.name = id}).status());
  }
  control.run().set_scratch(scratch.name);
  RETURN_IF_ERROR(control.Save());
  absl::StatusOr<Volume> made = Create(control, scratch, swarm::kLongestTaking);
  RETURN_IF_ERROR(base::Within("cannot create a scratch volume", made.status()));
  return made;
}

absl::Status StopUser(Control& control, const User& user) {
  const auto is_it = [&](const pb::Workload& one) { return one.name() == user.workload.name(); };
  if (std::ranges::none_of(control.run().stopped(), is_it)) {
    if (user.workload.count() == 0) {
      return absl::FailedPreconditionError("the shim could not start " + user.name +
                                           " again, so stop that yourself");
    }
    *control.run().add_stopped() = user.workload;
    RETURN_IF_ERROR(control.Save());
  }
  return control.platform.Stop(user.workload);
}

absl::Status AwaitNoWriter(Control& control, const Volume& source, const std::string& why_not) {
  const auto look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::vector<User> writers, WritersOf(control, source));
    for (const User& user : writers) {
      if (user.leaving) continue;
      if (control.request().stop()) {
        RETURN_IF_ERROR(StopUser(control, user));
        continue;
      }
      control.outcome().set_needs_stop(true);
      return absl::FailedPreconditionError(
          absl::StrCat(source.name, " is being written by ", NamesOf(writers), ", and ", why_not));
    }
    return writers.empty() ? "" : "waiting for " + NamesOf(writers) + " to stop";
  };
  return control.Await(look, kLongestStop);
}

absl::Status AwaitUnused(Control& control, const Volume& target) {
  return control.Await([&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const std::vector<User> users, control.platform.UsersOf(target));
    if (std::ranges::all_of(users, &User::leaving))
      return users.empty() ? "" : "waiting for " + NamesOf(users) + " to stop";
    return absl::FailedPreconditionError("the target is in use by " + NamesOf(users) +
                                         "; stop that first");
  });
}

absl::Status CheckHasFiles(const Volume& volume) {
  if (!volume.block) return absl::OkStatus();
  return absl::FailedPreconditionError(volume.name + " is a block device, and has no files");
}

}  // namespace

bool IsRefused(const Control& control, const std::string& volume) {
  const std::optional<core::Wait> wait = control.site.WaitFor(volume);
  return wait && wait->stuck && !wait->error.empty();
}

absl::StatusOr<Volume> FindSource(Control& control) {
  const Platform& platform = control.platform;
  ASSIGN_OR_RETURN(Volume source,
                   control.Get([&] { return platform.Find(control.request().source()); }));
  if (source.csi_id.empty())
    return absl::FailedPreconditionError("the plugin has not created " + source.name);
  if (source.driver != control.order().driver())
    return absl::FailedPreconditionError(source.name + " is now a volume of " + source.driver);
  ASSIGN_OR_RETURN(const auto mark, control.Get([&] {
    return Load(platform.store(), MarkOf(source.driver, source.name));
  }));
  if (mark)
    return absl::FailedPreconditionError("the copy into " + source.name + " is not finished");
  return source;
}

absl::StatusOr<Volume> HoldStill(Control& control, const Volume& source, bool prefers_scratch) {
  RETURN_IF_ERROR(CheckHasFiles(source));
  const pb::Run& run = control.run();
  const std::string why_not = WhyNoScratch(control.site.offers());
  bool scratch = !run.scratch().empty() || !run.snapshot().empty();
  if (!scratch && run.tasks().empty() && why_not.empty() && !control.request().stop()) {
    ASSIGN_OR_RETURN(const auto writers, control.Get([&] { return WritersOf(control, source); }));
    scratch = prefers_scratch || !writers.empty();
  }
  Volume read = source;
  if (scratch) {
    ASSIGN_OR_RETURN(read, MakeScratch(control, source));
  } else {
    RETURN_IF_ERROR(
        AwaitNoWriter(control, source, why_not.empty() ? "it was not at first" : why_not));
  }
  read.mount.read_only = true;
  return read;
}

absl::Status CheckStill(Control& control, const Volume& source) {
  if (!control.run().scratch().empty()) return absl::OkStatus();
  // Where the volume has one writer, another only waits for the run's task.
  if (!source.has_many_writers) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<User> writers, WritersOf(control, source));
  if (writers.empty()) return absl::OkStatus();
  return absl::FailedPreconditionError(NamesOf(writers) + " has begun to write to " + source.name);
}

absl::StatusOr<Snapshot> TakeSnapshot(Control& control, const Volume& volume, Snapshot wanted) {
  wanted.volume = volume.name;
  wanted.source_id = volume.csi_id;
  wanted.options = disks::SnapshotOptions(control.site.offers(), volume.options, wanted.options);
  control.run().set_snapshot(wanted.name);
  RETURN_IF_ERROR(control.Save());
  Snapshot taken;
  const auto look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(taken, control.platform.Take(volume, wanted));
    if (taken.removed) return absl::FailedPreconditionError("it was removed meanwhile");
    if (taken.state == Snapshot::State::kReady) return "";
    if (taken.error.empty()) return "taking a snapshot";
    if (IsOnlySlow(taken.error)) return "taking a snapshot: " + taken.error;
    return taken.absent ? absl::FailedPreconditionError(taken.error)
                        : absl::UnknownError(taken.error);
  };
  RETURN_IF_ERROR(
      base::Within("cannot take a snapshot", control.Await(look, swarm::kLongestTaking)));
  return taken;
}

absl::StatusOr<Volume> ReserveTarget(Control& control) {
  const Platform& platform = control.platform;
  const pb::Request& request = control.request();
  absl::StatusOr<Volume> target = control.Get([&] { return platform.Find(request.target()); });
  const bool creates = absl::IsNotFound(target.status()) || (target.ok() && target->csi_id.empty());
  if (!creates) {
    RETURN_IF_ERROR(target.status());
    RETURN_IF_ERROR(CheckHasFiles(*target));
    RETURN_IF_ERROR(AwaitUnused(control, *target));
  }
  // First, so that no task which waits for the name gets the new volume.
  pb::Unfinished mark = MarkOf(request.target_driver(), request.target());
  ASSIGN_OR_RETURN(const auto earlier, control.Get([&] { return Load(platform.store(), mark); }));
  if (!earlier) {
    control.run().set_frees_target(true);
    RETURN_IF_ERROR(control.Save());
    RETURN_IF_ERROR(control.Do([&] { return Put(platform.store(), mark); }));
  }
  if (creates) {
    const core::Context options(request.options().begin(), request.options().end());
    target =
        Create(control, {request.target(), request.target_driver(), options}, absl::Minutes(10));
    // So that the next try can have other options.
    if (!target.ok() && IsRefused(control, request.target()))
      control.Do([&] { return platform.Delete(request.target(), /*failed=*/true).status(); })
          .IgnoreError();
    RETURN_IF_ERROR(base::Within("cannot create " + request.target(), target.status()));
  }
  mark.set_volume_id(target->csi_id);
  RETURN_IF_ERROR(control.Do([&] { return Put(platform.store(), mark); }));
  RETURN_IF_ERROR(AwaitUnused(control, *target));
  if (creates) control.run().set_frees_target(false);
  return target;
}

absl::Status FreeTarget(Control& control) {
  const pb::Unfinished mark = MarkOf(control.request().target_driver(), control.request().target());
  return control.Do([&] { return Erase(control.platform.store(), mark); });
}

}  // namespace shim::mover
