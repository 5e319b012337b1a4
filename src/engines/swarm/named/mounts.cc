#include "engines/swarm/named/mounts.h"

#include "core/model/unfinished.h"
#include "engines/swarm/calls/mount_links.h"
#include "engines/swarm/sharing/occupancy.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// Docker mounts a volume to fill it from the image, unmounts it, and mounts it again to start.
constexpr absl::Duration kBetweenMounts = absl::Seconds(2);
// By then a container is listed, or its start has failed. Docker may lose an unmount.
constexpr absl::Duration kLongestStart = absl::Minutes(1);
// Asking about a container that is starting takes the guard's thread for half a second.
constexpr absl::Duration kProbeLife = absl::Seconds(2);

// Docker lets a container write to a cluster volume whatever its mount says.
bool Writes(const Container& container, const Volume& volume) {
  const auto writes = [&](const NamedMount& one) { return one.name == volume.name && one.writes; };
  return std::ranges::any_of(container.named, writes) ||
         (container.Uses(volume.id) && volume.sharing != Sharing::kReadOnly);
}

// It is this plugin's, or may be, and the ledger does not say which record it is.
bool IsUnknown(const core::Ledger& ledger, const Self& self, const NamedMount& mount) {
  return (self.driver.empty() || mount.driver == self.driver) &&
         kNames.Get(ledger, mount.name).value_or("").empty();
}

// As if all of `users` that do not run were starting.
std::optional<Hindrance> Judge(const Offer& offer, const std::vector<Container>& users) {
  const Volume& volume = offer.volume;
  Demand starting;
  Demand running;
  std::string rival = "another container";
  bool unadmitted = false;
  for (const Container& user : users) {
    if (offer.unfinished && !user.started && !user.fills)
      return Hindrance{Hindrance::kBusy, core::kUnfinished};
    const bool writes = Writes(user, volume);
    (user.started ? running : starting).Add(Demand::Of(writes));
    if (user.started && (writes || volume.sharing == Sharing::kNone)) rival = user.name;
    const bool named =
        !offer.writers || offer.writers->contains(user.task_id) || offer.writers->contains(user.id);
    unadmitted |= writes && !user.started && !user.Uses(volume.id) && !(offer.to_writer && named);
  }
  if (volume.sharing == Sharing::kReadOnly && starting.writers > 0)
    return Hindrance{Hindrance::kBusy, "its sharing is \"readonly\", and the mount is not"};
  if (const std::string limit = LimitOn(volume, starting, running, false);
      starting.tasks > 0 && !limit.empty()) {
    return Hindrance{Hindrance::kBusy, "it is in use by " + rival + ", and " + limit};
  }
  if (!unadmitted) return std::nullopt;
  return Hindrance{Hindrance::kUnadmitted, "the leader has not admitted a writer on this node"};
}

}  // namespace

NamedMounts::Waiter::Waiter(NamedMounts& mounts, std::string volume)
    : name(std::move(volume)), since(mounts.core_.executor.Now()), mounts_(mounts) {
  mounts.entries_[name].waiters.push_back(this);
}

NamedMounts::Waiter::~Waiter() {
  Entry& entry = mounts_.entries_[name];
  entry.waiters.remove(this);
  entry.held_back.clear();
}

bool NamedMounts::Waiter::IsFirst() const {
  return mounts_.entries_.at(name).waiters.front() == this;
}

bool NamedMounts::Waiter::HasCompany() const {
  return mounts_.entries_.at(name).waiters.size() > 1;
}

NamedMounts::NamedMounts(const core::Services& core, const Watcher& watcher)
    : core_(core), watcher_(watcher) {
  core.executor.Spawn(Recover());
}

// A ledger that has missed writes may name an earlier record. The holders are still there to ask.
async::Task<> NamedMounts::Recover() {
  co_await core_.ledger.opened();
  if (!core_.ledger.was_behind()) co_return;
  for (const std::string& name : kNames.Keys(core_.ledger)) {
    if (!entries_.contains(name)) kNames.Set(core_.ledger, name);
  }
  for (; !core_.operations.stopping; co_await async::Sleep(kProbeLife)) {
    if (!watcher_.trouble().ok()) continue;
    const absl::StatusOr<std::vector<Container>> containers = co_await api_.Containers("");
    if (containers.ok()) co_return LearnRecords(*containers);
  }
}

// Empty if neither a holder nor a manager's view tells.
std::string NamedMounts::RecordBehind(const std::string& name,
                                      const std::vector<Container>& containers) const {
  for (const Container& one : containers) {
    if (one.started && one.named_holder && one.named_holder->volume == name &&
        !one.volume_ids.empty())
      return one.volume_ids.front();
  }
  const Volume* volume = watcher_.view() ? watcher_.view()->VolumeNamed(name) : nullptr;
  return volume != nullptr && volume->On(watcher_.self().node_id) != nullptr ? volume->id : "";
}

void NamedMounts::LearnRecords(const std::vector<Container>& containers) const {
  for (const Container& one : containers) {
    for (const NamedMount& mount : one.named) {
      if (!one.started || !IsUnknown(core_.ledger, watcher_.self(), mount)) continue;
      if (const std::string record = RecordBehind(mount.name, containers); !record.empty())
        kNames.Set(core_.ledger, mount.name, record);
    }
  }
}

async::Task<std::optional<Hindrance>> NamedMounts::CheckSharing(const Offer& offer) {
  const std::string& name = offer.volume.name;
  if (offer.volume.sharing == Sharing::kAll && !offer.unfinished) co_return std::nullopt;
  absl::StatusOr<std::vector<Container>> users = co_await api_.UsersOf(name);
  if (!users.ok()) {
    co_return Hindrance{Hindrance::kArriving,
                        "Docker does not say who else has it: " + base::Why(users.status())};
  }
  users->insert(users->end(), offer.others.begin(), offer.others.end());
  const bool recent = core_.executor.Now() - entries_[name].probed < kProbeLife;
  // From the oldest, so that the one that asks seldom has to be waited for.
  for (size_t i = users->size(); i-- > 0 && Judge(offer, *users);) {
    const std::string id = (*users)[i].id;
    if ((*users)[i].started ||
        (recent && std::ranges::count(entries_[name].held_back, id, &Container::id) > 0)) {
      continue;
    }
    const absl::StatusOr<bool> runs = co_await api_.Runs(id);
    if (runs.ok() && !*runs) users->erase(users->begin() + static_cast<std::ptrdiff_t>(i));
  }
  const std::optional<Hindrance> hindrance = Judge(offer, *users);
  if (!hindrance) co_return std::nullopt;
  std::erase_if(*users, [](const Container& one) { return one.started; });
  entries_[name].held_back = *std::move(users);
  if (!recent) entries_[name].probed = core_.executor.Now();
  co_return hindrance;
}

async::Task<std::string> NamedMounts::PathOf(std::string record) const {
  const std::shared_ptr<const core::MountTable> table = co_await core_.host.Mounts();
  for (const std::string& path : MountLinks::PathsOf(record)) {
    if (table && core::IsMounted(*table, path)) co_return path;
  }
  co_return "";
}

async::Task<std::variant<std::string, Hindrance>> NamedMounts::Lend(std::string mount_id,
                                                                    Offer offer) {
  const std::string& name = offer.volume.name;
  const std::string& record = offer.volume.id;
  if (const std::optional<Hindrance> hindrance = co_await CheckSharing(offer)) co_return *hindrance;
  // It counts before the last look, so that no unpublish can pass the guard in between.
  kNames.Set(core_.ledger, name, record);
  entries_[name].lent[mount_id] = core_.executor.Now();
  co_await core_.ledger.Commit(/*sync=*/true);
  const auto unpublishes = [&](const core::Operation* one) {
    return one->request.method == core::Method::kUnpublish &&
           VolumeAt(one->request.target_path) == record;
  };
  std::string path;
  if (std::ranges::none_of(core_.operations.all(), unpublishes)) path = co_await PathOf(record);
  if (path.empty() || kOldRecords.Has(core_.ledger, record)) {
    entries_[name].lent.erase(mount_id);
    co_return Hindrance{Hindrance::kArriving, "it is not mounted on this node"};
  }
  // Docker gives only an empty volume the image's files and owner, and initdb wants one too.
  (co_await core_.host.RemoveLostAndFound(path)).IgnoreError();
  KeepFor(name, kBetweenMounts);
  co_return path;
}

void NamedMounts::TakeBack(const std::string& name, const std::string& mount_id) {
  entries_[name].lent.erase(mount_id);
  KeepFor(name, kBetweenMounts);
}

async::Task<absl::Status> NamedMounts::CheckUnused(std::string record,
                                                   std::vector<Container> containers) {
  core::Ledger& ledger = core_.ledger;
  LearnRecords(containers);
  std::vector<std::string> names = kNames.Keys(ledger);
  std::erase_if(names, [&](const std::string& name) { return kNames.Get(ledger, name) != record; });
  for (const Container& one : containers) {
    const auto is_unknown = [&](const NamedMount& mount) {
      return IsUnknown(ledger, watcher_.self(), mount);
    };
    if (one.started && Uses(ledger, one, record))
      co_return absl::FailedPreconditionError("the container " + one.name + " is using it");
    if (one.started && names.empty() && std::ranges::any_of(one.named, is_unknown)) {
      co_return absl::FailedPreconditionError("the ledger has lost which volume the container " +
                                              one.name + " has, and it may be this one");
    }
  }
  for (const std::string& name : names) {
    const absl::Status none = co_await CheckNoneStarts(name);
    if (!none.ok()) co_return none;
  }
  co_return absl::OkStatus();
}

async::Task<absl::Status> NamedMounts::CheckNoneStarts(std::string name) {
  const absl::Time now = core_.executor.Now();
  const Entry entry = entries_[name];
  if (std::ranges::any_of(entry.lent,
                          [&](const auto& one) { return now - one.second < kLongestStart; }))
    co_return absl::FailedPreconditionError("Docker has just been given it for a container");
  // The last run of the shim may have lent it. A mount that waits would never let this pass.
  if (entry.lent.empty() && (now - started_ > kLongestStart || !entry.waiters.empty()))
    co_return absl::OkStatus();
  const absl::StatusOr<std::vector<Container>> users = co_await api_.UsersOf(name);
  if (!users.ok()) co_return base::Within("Docker does not say who has it", users.status());
  for (const Container& user : *users) {
    const absl::StatusOr<bool> runs = co_await api_.Runs(user.id);
    if (runs.value_or(true))
      co_return absl::FailedPreconditionError("the container " + user.name + " may be using it");
  }
  for (const auto& [id, time] : entry.lent) entries_[name].lent.erase(id);
  co_return absl::OkStatus();
}

void NamedMounts::KeepFor(const std::string& name, absl::Duration time) {
  entries_[name].wanted_until = core_.executor.Now() + time;
  std::erase_if(entries_, [this](const auto& one) {
    return one.second.lent.empty() && !IsWanted(one.first);
  });
}

std::optional<absl::Time> NamedMounts::AwaitedSince(const std::string& name) const {
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.waiters.empty()) return std::nullopt;
  return found->second.waiters.front()->since;
}

bool NamedMounts::IsWanted(const std::string& name) const {
  const auto found = entries_.find(name);
  return found != entries_.end() &&
         (!found->second.waiters.empty() || core_.executor.Now() < found->second.wanted_until);
}

std::vector<std::string> NamedMounts::Wanted() const {
  std::vector<std::string> names;
  for (const auto& [name, entry] : entries_) {
    if (IsWanted(name)) names.push_back(name);
  }
  return names;
}

std::vector<Container> NamedMounts::HeldBack(const std::string& name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? std::vector<Container>() : found->second.held_back;
}

}  // namespace shim::swarm
