#include "engines/swarm/named/driver.h"

#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::DriverCall;
using core::DriverReply;

// Mounts that wait all look at the same moments, and so share one list of containers.
constexpr absl::Duration kLookInterval = absl::Milliseconds(250);
// A rival may have ended a moment ago.
constexpr absl::Duration kBusyPatience = absl::Seconds(2);
// A mount that is held back holds back all others of its volume, as the shim cannot tell them
// apart.
constexpr absl::Duration kPatienceInCompany = absl::Seconds(10);
// For the container that Docker has given up on, once its volume is there.
constexpr absl::Duration kKeptForNextTry = absl::Minutes(2);

absl::StatusOr<DriverReply> ReplyOf(const absl::Status& status) {
  if (status.ok()) return DriverReply();
  return status;
}

// `first_for` is how long it has been the oldest mount that is held back.
bool IsOver(const Hindrance& hindrance, const NamedMounts::Waiter& waiter,
            absl::Duration first_for) {
  if (hindrance.kind == Hindrance::kBusy) return first_for >= kBusyPatience;
  if (hindrance.kind == Hindrance::kUnadmitted)
    return waiter.HasCompany() && first_for >= kPatienceInCompany;
  return hindrance.kind != Hindrance::kArriving;
}

}  // namespace

VolumeDriver::VolumeDriver(const core::Services& core, Watcher& watcher, Api& store,
                           absl::Duration interval, NamedMounts& mounts, const Guard& guard,
                           NodeCalls& node_calls)
    : core_(core),
      watcher_(watcher),
      mounts_(mounts),
      host_watcher_(core, store, watcher, interval),
      host_(core, store, host_watcher_, mounts, guard, node_calls),
      adoption_(core, watcher, store, host_watcher_) {}

void VolumeDriver::AfterPoll() {
  claims_.Reconcile();
  adoption_.Reconcile();
}

void VolumeDriver::Describe(core::Report& report) const {
  host_watcher_.Describe(report);
  adoption_.Describe(report);
}

bool VolumeDriver::IsOnHost(const std::string& name) const {
  return host_watcher_.view() && host_watcher_.view()->VolumeNamed(name) != nullptr;
}

async::Task<absl::StatusOr<DriverReply>> VolumeDriver::Serve(DriverCall call) {
  co_await core_.ledger.Read();
  if (!host_watcher_.view()) co_await host_watcher_.Fresh();
  switch (call.kind) {
    case DriverCall::Kind::kCreate:
      co_return ReplyOf(co_await Create(call));
    case DriverCall::Kind::kRemove:
      co_return ReplyOf(co_await Remove(call.name));
    case DriverCall::Kind::kMount:
      co_return co_await Mount(call);
    case DriverCall::Kind::kUnmount:
      mounts_.TakeBack(call.name, call.mount_id);
      co_return DriverReply();
    case DriverCall::Kind::kList:
      co_return List();
    default:
      co_return co_await Get(call.name);
  }
}

// The host may have joined or left a swarm a moment ago.
async::Task<absl::Status> VolumeDriver::Identify() {
  const bool known = co_await watcher_.Look();
  if (known) co_return absl::OkStatus();
  co_return absl::UnavailableError("Docker's API fails: " + base::Why(watcher_.trouble()));
}

async::Task<absl::Status> VolumeDriver::Create(DriverCall call) {
  absl::Status status = co_await Identify();
  if (!status.ok()) co_return status;
  NamedVolumes& volumes = watcher_.IsStandalone() ? static_cast<NamedVolumes&>(host_) : swarm_;
  status = co_await volumes.Create(call.name, call.options);
  if (!status.ok()) {
    kNames.Erase(core_.ledger, call.name);
  } else if (!kNames.Has(core_.ledger, call.name)) {
    kNames.Set(core_.ledger, call.name);
  }
  co_await core_.ledger.Commit(/*sync=*/true);
  co_return status;
}

async::Task<absl::Status> VolumeDriver::Remove(std::string name) {
  absl::Status status = co_await Identify();
  if (!status.ok()) co_return status;
  if (IsOnHost(name) && !watcher_.IsStandalone()) {
    co_return absl::FailedPreconditionError(
        "it is from before the swarm, which may have its disk by now: see csi-shim doctor");
  }
  NamedVolumes& volumes = watcher_.IsStandalone() ? static_cast<NamedVolumes&>(host_) : swarm_;
  status = co_await volumes.Remove(name);
  if (status.ok()) kNames.Erase(core_.ledger, name);
  co_return status;
}

// At its start, dockerd asks this before it serves its API.
async::Task<absl::StatusOr<DriverReply>> VolumeDriver::Get(std::string name) {
  const std::optional<std::string> record = kNames.Get(core_.ledger, name);
  DriverReply reply;
  if (record && !record->empty()) reply.path = co_await mounts_.PathOf(*record);
  if (!reply.path.empty() || IsOnHost(name)) co_return reply;
  const bool exists = co_await swarm_.Exists(name, record.has_value());
  if (exists) co_return reply;
  kNames.Erase(core_.ledger, name);
  co_return absl::NotFoundError("there is no such volume");
}

// Docker lists a manager's cluster volumes itself. It would also wait for a name that is being
// created or removed, and so hold up the poll that this needs.
DriverReply VolumeDriver::List() const {
  return {.names = (watcher_.self().manager ? kHostNames.Keys(core_.ledger)
                                            : kNames.Keys(core_.ledger))};
}

async::Task<std::variant<std::string, Hindrance>> VolumeDriver::TryMount(
    const NamedMounts::Waiter& waiter, std::string mount_id) {
  // Dockerd may be starting its containers, and then serves nothing until this is answered.
  if (watcher_.self().name.empty() && IsOnHost(waiter.name) &&
      core_.executor.Now() - waiter.since >= kBusyPatience) {
    co_return Hindrance{Hindrance::kFailed, "Docker does not say yet who else has it"};
  }
  if (watcher_.self().name.empty())
    co_return Hindrance{.text = "Docker's API has not answered yet"};
  const bool standalone = watcher_.IsStandalone();
  NamedVolumes& volumes = standalone ? static_cast<NamedVolumes&>(host_) : swarm_;
  Outlook outlook = co_await volumes.LookFor(waiter);
  Offer* offer = std::get_if<Offer>(&outlook);
  if (!standalone) {
    const auto doubt =
        co_await adoption_.Check(waiter.name, offer == nullptr ? "" : offer->volume.id);
    if (doubt)
      co_return Hindrance{offer == nullptr ? Hindrance::kArriving : Hindrance::kRefused, *doubt};
  }
  if (offer == nullptr) co_return std::get<Hindrance>(outlook);
  co_return co_await mounts_.Lend(std::move(mount_id), std::move(*offer));
}

absl::Status VolumeDriver::GiveUp(const std::string& name, const Hindrance& hindrance) {
  std::string text = "the volume " + name + " is not mounted, as " + hindrance.text;
  // Swarm starts its own tasks again.
  if (hindrance.kind != Hindrance::kBusy && hindrance.kind != Hindrance::kRefused &&
      swarm_.MayClaim(name)) {
    absl::StrAppend(&text, "; ", kStartedAgain);
    restarts_.Failed(name);
    if (hindrance.kind == Hindrance::kArriving) mounts_.KeepFor(name, kKeptForNextTry);
  }
  const std::shared_ptr<const ClusterView>& view =
      IsOnHost(name) ? host_watcher_.view() : watcher_.view();
  const Volume* volume = view ? view->VolumeNamed(name) : nullptr;
  core_.tracer.Kept(volume == nullptr ? "" : volume->csi_id, {"named-volume", text});
  return absl::FailedPreconditionError(text);
}

async::Task<absl::StatusOr<DriverReply>> VolumeDriver::Mount(DriverCall call) {
  const NamedMounts::Waiter waiter(mounts_, call.name);
  absl::Time first_since = absl::InfiniteFuture();
  while (true) {
    const std::variant<std::string, Hindrance> tried = co_await TryMount(waiter, call.mount_id);
    if (const auto* path = std::get_if<std::string>(&tried)) co_return DriverReply{*path};
    const auto& hindrance = std::get<Hindrance>(tried);
    const absl::Time now = core_.executor.Now();
    // Of two that hold each other back, one has to go on.
    const bool first = waiter.IsFirst() && hindrance.kind != Hindrance::kArriving;
    first_since = first ? std::min(first_since, now) : absl::InfiniteFuture();
    if (IsOver(hindrance, waiter, now - first_since) || now - waiter.since >= kDockersPatience)
      co_return GiveUp(call.name, hindrance);
    co_await async::Sleep(kLookInterval - (now - absl::UnixEpoch()) % kLookInterval);
  }
}

}  // namespace shim::swarm
