#include "engines/swarm/named/host_volumes.h"

#include "core/model/driver_call.h"
#include "engines/swarm/named/records.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(250);
constexpr absl::Duration kLongestPause = absl::Seconds(30);
constexpr absl::Duration kLookPause = absl::Milliseconds(100);

}  // namespace

HostVolumes::HostVolumes(const core::Services& core, Api& store, HostWatcher& watcher,
                         NamedMounts& mounts, const Guard& guard, NodeCalls& node_calls)
    : core_(core),
      store_(store),
      watcher_(watcher),
      mounts_(mounts),
      guard_(guard),
      calls_(core, store, watcher, guard, node_calls) {
  watcher.on_pass = std::bind_front(&HostVolumes::Reconcile, this);
}

HostVolumes::Step HostVolumes::NextStep(const ClusterView& view, const Volume& volume) const {
  const bool held = !volume.publications.empty();
  if (removing_.contains(volume.name)) return held ? Step::kRelease : Step::kDelete;
  if (volume.csi_id.empty()) return Step::kCreate;
  // The mount table is asked once for each time that Docker comes to wait.
  const Work& last = work_.at(volume.name);
  if (const std::optional<absl::Time> since =
          awaited_.contains(volume.name) ? mounts_.AwaitedSince(volume.name) : std::nullopt) {
    const bool done = last.step == Step::kMount && last.outcome.ok() && last.ended >= *since;
    return done ? Step::kNone : Step::kMount;
  }
  const bool used = mounts_.IsWanted(volume.name) || !view.UsesOf(volume.id).empty();
  return held && !used && watcher_.knows_users() ? Step::kRelease : Step::kNone;
}

void HostVolumes::Reconcile(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  std::erase_if(work_, [&](const auto& one) {
    return !one.second.running && view.VolumeNamed(one.first) == nullptr;
  });
  std::erase_if(awaited_, [&](const std::string& name) { return !mounts_.AwaitedSince(name); });
  for (const Volume& volume : *view.cluster.volumes) {
    Work& work = work_[volume.name];
    const Step step = NextStep(view, volume);
    if (mounts_.IsWanted(volume.name)) pass.Expect();
    if (step == Step::kRelease && work.step == step && !work.outcome.ok()) {
      pass.Keep(volume.csi_id, {"unmount", "no container uses it, but " + base::Why(work.outcome),
                                "mend what the error names; the shim then tries again by itself"});
    }
    // A view from before the last step's end does not show what that has changed.
    if (step == Step::kNone || work.running || work.ended >= view.asked || !pass.may_repair)
      continue;
    if (const absl::Time due = work.ended + work.pause; step == work.step && view.asked < due) {
      pass.next_poll = std::min(pass.next_poll, due);
      continue;
    }
    work.running = true;
    core_.executor.Spawn(Take(step, volume));
  }
}

async::Task<> HostVolumes::Take(Step step, Volume volume) {
  const absl::Status outcome = co_await Carry(step, volume);
  Work& work = work_[volume.name];
  const absl::Duration last = work.step == step ? work.pause : absl::ZeroDuration();
  work = {step, false, core_.executor.Now(), outcome,
          outcome.ok() ? absl::ZeroDuration() : core::Doubled(last, kFirstPause, kLongestPause)};
  watcher_.Hurry();
}

async::Task<absl::Status> HostVolumes::Carry(Step step, Volume volume) {
  if (step == Step::kCreate) co_return co_await calls_.Create(volume);
  if (step == Step::kRelease) co_return co_await calls_.Release(volume);
  if (step == Step::kDelete) co_return co_await calls_.Delete(volume);
  const std::string path = co_await mounts_.PathOf(volume.id);
  const core::Step* publish = core_.ledger.Find(volume.csi_id, core::Level::kPublished, path);
  if (publish != nullptr && !publish->uncertain()) co_return absl::OkStatus();
  co_return co_await calls_.Mount(volume);
}

absl::Status HostVolumes::FailureOf(const std::string& name, absl::Time since) const {
  const auto work = work_.find(name);
  return work == work_.end() || work->second.ended < since ? absl::OkStatus()
                                                           : work->second.outcome;
}

async::Task<absl::Status> HostVolumes::Create(std::string name, core::Context options) {
  const absl::Time since = core_.executor.Now();
  const absl::StatusOr<VolumeSpec> spec = CheckOptions(core_.plugin, options);
  if (!spec.ok()) co_return spec.status();
  if (!spec->secrets.empty()) {
    co_return absl::InvalidArgumentError(absl::StrCat(
        core::kSecretOption, "KEY needs a swarm's secrets; on this host, use the secrets file"));
  }
  const absl::Status stored = co_await store_.Store(Volume{.name = name,
                                                           .single_node = spec->single_node,
                                                           .sharing = spec->sharing,
                                                           .options = options});
  if (!stored.ok()) co_return absl::IsAlreadyExists(stored) ? absl::OkStatus() : stored;
  // A create that takes longer goes on, and the first mount waits for it.
  for (; core_.executor.Now() < since + kDockersPatience; co_await async::Sleep(kLookPause)) {
    const std::shared_ptr<const ClusterView> view = co_await watcher_.Fresh();
    const Volume* volume = view ? view->VolumeNamed(name) : nullptr;
    if (volume == nullptr || !volume->csi_id.empty()) break;
    const absl::Status failure = FailureOf(name, since);
    if (failure.ok() || core::IsUncertain(failure.code())) continue;
    // So that the next try can have other options.
    (co_await Remove(name)).IgnoreError();
    co_return failure;
  }
  co_return absl::OkStatus();
}

async::Task<absl::Status> HostVolumes::Remove(std::string name) {
  const absl::Time since = core_.executor.Now();
  work_[name].pause = absl::ZeroDuration();
  removing_.insert(name);
  absl::Status outcome = absl::UnavailableError(absl::StrCat(kStillAtWork, "; try again"));
  for (; core_.executor.Now() < since + kDockersPatience; co_await async::Sleep(kLookPause)) {
    const std::shared_ptr<const ClusterView> view = co_await watcher_.Fresh();
    const bool gone = view && view->VolumeNamed(name) == nullptr;
    const absl::Status failure =
        work_[name].step >= Step::kRelease ? FailureOf(name, since) : absl::OkStatus();
    if (!gone && failure.ok()) continue;
    outcome = failure;
    if (gone || !core::IsUncertain(failure.code())) break;
  }
  removing_.erase(name);
  co_return outcome;
}

async::Task<Outlook> HostVolumes::LookFor(const NamedMounts::Waiter& mount) {
  if (awaited_.insert(mount.name).second) work_[mount.name].pause = absl::ZeroDuration();
  const std::shared_ptr<const ClusterView> view = co_await watcher_.Fresh();
  if (!view) co_return Hindrance{Hindrance::kFailed, "this host's volumes cannot be read"};
  const Volume* volume = view->VolumeNamed(mount.name);
  if (volume == nullptr) {
    co_return Hindrance{
        Hindrance::kRefused,
        "it belongs to a swarm that this host has left; to use its name here, first "
        "run: docker volume rm " +
            base::Quoted(mount.name)};
  }
  const Work& work = work_[mount.name];
  const absl::Time since = *mounts_.AwaitedSince(mount.name);
  if (!work.running && work.step == Step::kMount && work.outcome.ok() && work.ended >= since)
    co_return Offer{.volume = *volume, .unfinished = view->IsUnfinished(mount.name)};
  const absl::Status failure = FailureOf(mount.name, mount.since);
  if (failure.ok()) {
    co_return Hindrance{
        .text = absl::StrCat(kStillAtWork, " (csi-shim explain ", base::Quoted(mount.name), ")")};
  }
  co_return Hindrance{core::IsUncertain(failure.code()) ? Hindrance::kArriving : Hindrance::kFailed,
                      base::Why(failure)};
}

const Volume* HostVolumes::Find(const std::string& csi_id) const {
  const ClusterView* view = watcher_.view().get();
  return view == nullptr || view->RecordsOf(csi_id).empty() ? nullptr
                                                            : view->RecordsOf(csi_id).front();
}

absl::Status HostVolumes::CheckDetach(const std::string& csi_id) const {
  const Volume& volume = *Find(csi_id);
  const Work& work = work_.at(volume.name);
  if (volume.publications.empty() && !work.running && work.ended < watcher_.view()->asked)
    return absl::OkStatus();
  return absl::FailedPreconditionError("this host has asked for it again");
}

async::Task<absl::StatusOr<core::ReleasePlan>> HostVolumes::PlanRelease(Volume volume) const {
  if (volume.publications.empty()) co_return core::ReleasePlan();
  const absl::Status unused = co_await guard_.CheckUnused(volume.id);
  if (!unused.ok()) co_return unused;
  co_return core::ReleasePlan{.steps = {"have the shim unmount and detach it"}};
}

absl::Status HostVolumes::Release(const std::string& csi_id) {
  const std::string& name = Find(csi_id)->name;
  mounts_.KeepFor(name, absl::ZeroDuration());
  work_[name].pause = absl::ZeroDuration();
  watcher_.Hurry();
  return absl::OkStatus();
}

}  // namespace shim::swarm
