#include "commands/mover/run.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "commands/mover/backups.h"
#include "commands/mover/copies.h"
#include "commands/mover/snapshots.h"
#include "commands/mover/volumes.h"

namespace shim::mover {
namespace {

// The last runner reads the order before each call, and none of those that are short takes longer.
constexpr absl::Duration kLastRunnerSettles = absl::Seconds(10);
constexpr absl::Duration kCleanUpPatience = absl::Minutes(2);
// Restic then drops a lock by itself.
constexpr absl::Duration kLockLife = absl::Minutes(30);
constexpr size_t kLongestError = 2000;

struct Kind {
  absl::Status (*work)(Control&);
  absl::Status (*prune)(Control&) = nullptr;
};

absl::Status Unknown(Control& control) {
  return absl::UnimplementedError("this shim is too old for a " + control.request().kind());
}

Kind KindOf(const pb::Request& request) {
  static const std::map<std::string, Kind> kKinds = {{"copy", {Copy}},
                                                     {"backup", {Backup, PruneBackups}},
                                                     {"restore", {Restore}},
                                                     {"list", {ListBackups}},
                                                     {"forget", {ForgetBackup}},
                                                     {"snapshot", {CreateSnapshot, PruneSnapshots}},
                                                     {"remove-snapshot", {RemoveSnapshot}}};
  const auto found = kKinds.find(request.kind());
  return found == kKinds.end() ? Kind{Unknown} : found->second;
}

// Two that make one repository at once would damage it, and restic's prune needs it for itself.
bool Collide(const pb::Request& one, const pb::Request& other) {
  const auto writes = [](const pb::Request& it) {
    return it.kind() == "backup" || it.kind() == "forget";
  };
  const auto uses = [&](const std::string& volume) {
    return !volume.empty() && (volume == other.source() || volume == other.target());
  };
  const bool only_snapshot = (one.kind() == "snapshot") != (other.kind() == "snapshot");
  return (writes(one) && writes(other) && one.repository() == other.repository()) ||
         (!only_snapshot && (uses(one.source()) || uses(one.target())));
}

absl::Status AwaitTurn(Control& control) {
  const auto place = [](const pb::Order& order) {
    return std::pair(admin::TimeOf(order.run().started()), order.name());
  };
  const auto look = [&]() -> absl::StatusOr<std::string> {
    ASSIGN_OR_RETURN(const auto entries, control.platform.store().List(control.order().driver()));
    for (const pb::Order& other : AllOf<pb::Order>(entries)) {
      if (other.has_run() && other.run().id() != control.run().id() &&
          (other.run().admitted() || place(other) < place(control.order())) &&
          Collide(control.request(), other.request())) {
        return "waiting for " + other.name() + " to end";
      }
    }
    return "";
  };
  if (control.run().admitted()) return absl::OkStatus();
  RETURN_IF_ERROR(control.Await(look, absl::InfiniteDuration()));
  control.run().set_admitted(true);
  return control.Save();
}

// Users come first, because they are down.
void GiveBack(Control& control) {
  RemoveTasks(control, absl::ZeroDuration()).IgnoreError();
  for (const pb::Workload& workload : control.run().stopped()) {
    control
        .Do([&] {
          return base::Within("cannot start " + workload.name(), control.platform.Resume(workload));
        })
        .IgnoreError();
  }
  control.run().clear_stopped();
  if (control.run().frees_target()) FreeTarget(control).IgnoreError();
  control.run().clear_frees_target();
  control.Save().IgnoreError();
}

// Some storage deletes a snapshot only after what was made from it.
absl::Status RemoveScratch(Control& control) {
  pb::Run& run = control.run();
  const Platform& platform = control.platform;
  RETURN_IF_ERROR(RemoveTasks(control, kCleanUpPatience));
  const auto volume = [&] {
    return Unless(platform.Delete(run.scratch(), IsRefused(control, run.scratch())),
                  "deleting the scratch volume " + run.scratch());
  };
  if (!run.scratch().empty()) RETURN_IF_ERROR(control.Await(volume, kCleanUpPatience));
  run.clear_scratch();
  const auto snapshot = [&] {
    return Unless(
        platform.RemoveSnapshot(control.order().driver(), run.snapshot(), /*force=*/false),
        "deleting the snapshot " + run.snapshot());
  };
  if (!run.snapshot().empty()) RETURN_IF_ERROR(control.Await(snapshot, kCleanUpPatience));
  run.clear_snapshot();
  return absl::OkStatus();
}

absl::Status RemoveLeftovers(Control& control) {
  const absl::Status unlocked = control.run().may_lock() ? Unlock(control) : absl::OkStatus();
  if (unlocked.ok()) control.run().clear_may_lock();
  RETURN_IF_ERROR(RemoveScratch(control));
  return base::Within("failed to remove restic's lock", unlocked);
}

// What a dead node or the storage holds on to must not keep a schedule from its next run.
void HandOver(Control& control, const absl::Status& why) {
  pb::Run& run = control.run();
  pb::Order rest;
  rest.set_name(absl::StrCat(kCleanUp, "-", run.id(), "-", run.tasks_named()));
  rest.set_driver(control.order().driver());
  pb::Request& request = *rest.mutable_request();
  request.set_kind(kCleanUp);
  request.set_repository(control.request().repository());
  *request.mutable_secrets() = control.request().secrets();
  request.set_image(control.request().image());
  request.set_memory_mib(control.request().memory_mib());
  *rest.mutable_run() = run;
  *rest.mutable_run()->mutable_started() = admin::StampOf(control.site.Now());
  rest.mutable_run()->set_progress(admin::Utf8(base::Why(why)));
  control.Do([&] { return Put(control.platform.store(), rest); }).IgnoreError();
  control.outcome().add_warnings(admin::Utf8("the shim goes on cleaning up: it " + base::Why(why)));
  run.clear_tasks();
  run.clear_may_lock();
  run.clear_scratch();
  run.clear_snapshot();
}

void CleanUp(Control& control) {
  control.insists = true;
  GiveBack(control);
  if (const absl::Status removed = RemoveLeftovers(control); !removed.ok())
    HandOver(control, removed);
  control.Save().IgnoreError();
  control.insists = false;
}

void NoteError(Control& control, const absl::Status& status) {
  control.outcome().set_error(admin::Utf8(base::Why(status).substr(0, kLongestError)));
  control.Save().IgnoreError();
}

void End(std::optional<pb::Order>& order, const pb::Outcome& outcome) {
  order->clear_run();
  *order->mutable_last() = outcome;
  // No command waits for these.
  if (order->request().kind() == kCleanUp || (order->every_seconds() > 0 && order->cancelled()))
    order.reset();
}

void Advance(pb::Order& order, absl::Time now) {
  const absl::Duration every = absl::Seconds(order.every_seconds());
  const absl::Time due = admin::TimeOf(order.due());
  order.clear_due();
  // Periods that were missed are not made up for one by one.
  if (every > absl::ZeroDuration())
    *order.mutable_due() = admin::StampOf(now + every - (now - due) % every);
}

}  // namespace

std::string NewId() { return absl::StrFormat("%08x", absl::Uniform<uint32_t>(absl::BitGen())); }

// The operator's clock does not decide when a command's own run begins.
bool HasWork(const pb::Order& order, absl::Time now) {
  return order.has_run() ||
         (order.has_due() && (order.every_seconds() == 0 || admin::TimeOf(order.due()) <= now));
}

absl::StatusOr<std::optional<Claim>> ClaimRun(const Store& store, const pb::Order& order,
                                              const std::string& runner, const std::string& new_id,
                                              absl::Time now) {
  std::optional<Claim> claim;
  RETURN_IF_ERROR(Change(store, order, [&](std::optional<pb::Order>& stored) {
    if (!stored || !HasWork(*stored, now)) return absl::OkStatus();
    const bool taken_over = stored->has_run() && stored->run().runner() != runner;
    if (!stored->has_run()) {
      Advance(*stored, now);
      stored->mutable_run()->set_id(new_id);
      *stored->mutable_run()->mutable_started() = admin::StampOf(now);
    }
    stored->mutable_run()->set_runner(runner);
    claim = {*stored, taken_over};
    return absl::OkStatus();
  }));
  return claim;
}

std::optional<pb::Outcome> CarryOut(const Platform& platform, const Site& site,
                                    const Claim& claim) {
  if (claim.taken_over && !site.Pause(kLastRunnerSettles)) return std::nullopt;
  Control control(platform, site, claim.order);
  pb::Run& run = control.run();
  const Kind kind = KindOf(control.request());
  if (control.request().kind() == kCleanUp) {
    // It ends only when nothing is left, or the operator has ended it.
    while (!RemoveLeftovers(control).ok() && !control.is_lost() && !control.order().cancelled() &&
           site.Pause(absl::Minutes(1))) {
      if (site.Now() - admin::TimeOf(run.started()) > kLockLife) run.clear_may_lock();
    }
    if (!control.order().cancelled() && !site.Pause(absl::ZeroDuration())) return std::nullopt;
  } else {
    if (!run.worked()) {
      absl::Status status = AwaitTurn(control);
      if (status.ok()) status = kind.work(control);
      run.set_worked(true);
      NoteError(control, status);
    }
    CleanUp(control);
    if (kind.prune != nullptr && control.request().keep() > 0 && !run.pruned() &&
        run.outcome().error().empty()) {
      const absl::Status status = kind.prune(control);
      run.set_pruned(true);
      NoteError(control, base::Within("it is made, but the old ones are not removed", status));
      CleanUp(control);
    }
  }
  *control.outcome().mutable_ended() = admin::StampOf(site.Now());
  const auto end = [&](std::optional<pb::Order>& order) { End(order, run.outcome()); };
  return control.Edit(end).ok() ? std::optional(run.outcome()) : std::nullopt;
}

}  // namespace shim::mover
