#include "core/ledger/ledger.h"

#include <algorithm>

#include "core/ledger/recovery.h"
#include "core/ports/storage.h"
#include "core/ports/trace.h"
#include "lib/base/text.h"

namespace shim::core {
namespace {

constexpr absl::Duration kLedgerRetry = absl::Milliseconds(500);
constexpr absl::Duration kGapTimeout = absl::Milliseconds(100);
// Engines send a volume's calls back to back, so an outcome can share the next intent's write.
constexpr absl::Duration kLinger = absl::Milliseconds(2);

template <typename Map>
auto Entries(const std::set<std::string>& keys, const Map& map) {
  std::map<std::string, std::optional<typename Map::mapped_type>> entries;
  for (const std::string& key : keys) {
    auto& entry = entries[key];
    if (const auto found = map.find(key); found != map.end()) entry = found->second;
  }
  return entries;
}

template <typename Map>
void AddKeys(const Map& map, std::set<std::string>& keys) {
  for (const auto& entry : map) keys.insert(entry.first);
}

}  // namespace

Ledger::Ledger(const World& world, const Policy& policy) : world_(world), policy_(policy) {
  world_.executor.Spawn(Run());
}

const Volume* Ledger::Find(const std::string& id) const {
  const auto found = volumes_.find(id);
  return found == volumes_.end() ? nullptr : &found->second;
}

const Step* Ledger::Find(const std::string& id, Level level, const std::string& place) const {
  const Volume* volume = Find(id);
  return volume == nullptr ? nullptr : volume->Find(level, place);
}

std::vector<Step> Ledger::Steps(const std::string& id, Level level) const {
  std::vector<Step> steps;
  if (const Volume* volume = Find(id)) {
    std::copy_if(volume->steps.begin(), volume->steps.end(), std::back_inserter(steps),
                 [level](const Step& step) { return step.level == level; });
  }
  return steps;
}

Volume& Ledger::Edit(const std::string& id) {
  dirty_volumes_.insert(id);
  edited_.Notify();
  Volume& volume = volumes_[id];
  volume.id = id;
  volume.changed = world_.executor.Now();
  return volume;
}

void Ledger::Put(const std::string& id, Step step) {
  Volume& volume = Edit(id);
  if (Step* known = volume.Find(step.level, step.place)) {
    *known = std::move(step);
  } else {
    volume.steps.push_back(std::move(step));
  }
}

void Ledger::Drop(const std::string& id, Level level, const std::string& place) {
  if (!open_) dropped_unread_[{id, level, place}] = world_.executor.Now();
  if (Find(id, level, place) == nullptr) return;
  std::vector<Step>& steps = Edit(id).steps;
  std::erase_if(steps,
                [&](const Step& step) { return step.level == level && step.place == place; });
  steps.shrink_to_fit();
}

void Ledger::Erase(const std::string& id) {
  dirty_volumes_.insert(id);
  volumes_.erase(id);
  edited_.Notify();
}

void Ledger::EraseIdle(const std::function<bool(const Volume&)>& is_over) {
  std::vector<std::string> ids;
  for (const auto& [id, volume] : volumes_) {
    if (volume.steps.empty() && is_over(volume)) ids.push_back(id);
  }
  for (const std::string& id : ids) Erase(id);
}

const Creation* Ledger::FindCreation(const std::string& name) const {
  const auto found = creations_.find(name);
  return found == creations_.end() ? nullptr : &found->second;
}

void Ledger::Put(Creation creation) {
  const std::string& name = *dirty_creations_.insert(creation.name).first;
  creations_[name] = std::move(creation);
  edited_.Notify();
}

void Ledger::EraseCreation(const std::string& name) {
  dirty_creations_.insert(name);
  creations_.erase(name);
  edited_.Notify();
}

void Ledger::AnotherControllerMayHaveActed() {
  sole_controller_since_ = Now();
  for (auto& [id, volume] : volumes_) {
    for (Step& step : volume.steps) {
      if (step.level == Level::kAttached && !std::exchange(step.hearsay, true)) Edit(id);
    }
  }
  for (auto& [name, creation] : creations_) {
    if (!std::exchange(creation.hearsay, true)) Put(creation);
  }
}

void Ledger::Note(const std::string& key, const std::optional<std::string>& value) {
  const auto known = notes_.find(key);
  if (known == notes_.end() ? !value : value == known->second) return;
  dirty_notes_.insert(key);
  if (value) {
    notes_[key] = *value;
  } else {
    notes_.erase(known);
  }
  edited_.Notify();
}

async::Task<> Ledger::Read() {
  if (!open_) co_await Await(0);
}

async::Task<> Ledger::Commit(bool sync) {
  wants_sync_ = wants_sync_ || (sync && (IsDirty() || unsynced_));
  if (IsDirty() && !std::exchange(awaited_, true)) edited_.Notify();
  const uint64_t write = writes_begun_ + (IsDirty() ? 1 : 0);
  co_await Await(write);
  if (!sync || (open_ && writes_ended_ >= write && trouble_.ok())) co_return;
  // The caller goes on unrecorded, so after a crash the stored records must not be trusted.
  if (std::exchange(gap_until_write_, writes_begun_ + (IsDirty() ? 1 : 0))) co_return;
  const async::Future<> marked = world_.storage.SetGap(true);
  co_await marked.Within(kGapTimeout);
}

async::Task<> Ledger::Await(uint64_t write) {
  const absl::Time limit = world_.executor.Now() + kPatience;
  while (trouble_.ok() && (!open_ || writes_ended_ < write)) {
    if (world_.executor.Now() >= limit) {
      SetTrouble(absl::DeadlineExceededError("the disk has not answered for " +
                                             absl::FormatDuration(kPatience)));
      break;
    }
    co_await written_.Wait(limit - world_.executor.Now());
  }
}

async::Task<> Ledger::Run() {
  while (!open_) {
    const auto records = co_await world_.storage.Open();
    if (records.ok()) TakeIn(**records);
    SetTrouble(records.status());
    if (!open_) co_await async::Sleep(kLedgerRetry);
  }
  while (true) {
    while (!IsDirty()) co_await edited_.Wait();
    const absl::Time due = world_.executor.Now() + kLinger;
    while (!awaited_ && world_.executor.Now() < due) {
      co_await edited_.Wait(due - world_.executor.Now());
    }
    awaited_ = false;
    const Changes changes = TakeChanges();
    ++writes_begun_;
    const absl::Status status = co_await world_.storage.Write(changes);
    ++writes_ended_;
    SetTrouble(status);
    if (status.ok() && gap_until_write_ && writes_ended_ >= *gap_until_write_) {
      gap_until_write_.reset();
      world_.storage.SetGap(false);
    }
    if (status.ok()) continue;
    PutBack(changes, absl::IsDataLoss(status));
    co_await async::Sleep(kLedgerRetry);
  }
}

// Calls may have passed before the ledger could be read. What they left in memory is newer.
void Ledger::TakeIn(const Records& records) {
  const Restart restart = {.now = world_.executor.Now(),
                           .settle_time = policy_.settle_time,
                           .rebooted = records.boot_id != world_.host.BootId(),
                           .behind = records.behind};
  dirty_boot_id_ = restart.rebooted;
  was_behind_ = restart.behind;
  volumes_.reserve(records.volumes.size());
  for (const Volume& stored : records.volumes) {
    Volume recovered = Recover(stored, restart);
    if (!dirty_volumes_.contains(stored.id)) {
      if (recovered != stored) dirty_volumes_.insert(stored.id);
      volumes_[stored.id] = std::move(recovered);
    } else if (volumes_.contains(stored.id)) {
      Volume& volume = volumes_[stored.id];
      if (volume.name.empty()) volume.name = stored.name;
      for (Step& step : recovered.steps) {
        const auto dropped = dropped_unread_.find({stored.id, step.level, step.place});
        const bool undone = dropped != dropped_unread_.end() && dropped->second >= step.since;
        if (!undone && volume.Find(step.level, step.place) == nullptr) {
          volume.steps.push_back(std::move(step));
        }
      }
    }
  }
  for (const Creation& stored : records.creations) {
    if (dirty_creations_.contains(stored.name)) continue;
    Creation& creation = creations_[stored.name] = Recover(stored, restart);
    if (!creation.volume_id.empty() && !volumes_.contains(creation.volume_id)) {
      creation.sealed_answer.clear();
    }
    if (creation != stored) dirty_creations_.insert(stored.name);
  }
  for (const auto& [key, value] : records.notes) {
    if (!dirty_notes_.contains(key)) notes_[key] = value;
  }
  dropped_unread_.clear();
  open_ = true;
  opened_.Resolve();
}

bool Ledger::IsDirty() const {
  return wants_sync_ || dirty_boot_id_ || !dirty_volumes_.empty() || !dirty_creations_.empty() ||
         !dirty_notes_.empty();
}

Changes Ledger::TakeChanges() {
  Changes changes = {.volumes = Entries(std::exchange(dirty_volumes_, {}), volumes_),
                     .creations = Entries(std::exchange(dirty_creations_, {}), creations_),
                     .notes = Entries(std::exchange(dirty_notes_, {}), notes_),
                     .sync = std::exchange(wants_sync_, false)};
  unsynced_ = !changes.sync;
  if (std::exchange(dirty_boot_id_, false)) changes.boot_id = world_.host.BootId();
  return changes;
}

void Ledger::PutBack(const Changes& changes, bool everything) {
  AddKeys(changes.volumes, dirty_volumes_);
  AddKeys(changes.creations, dirty_creations_);
  AddKeys(changes.notes, dirty_notes_);
  dirty_boot_id_ = everything || changes.boot_id.has_value();
  wants_sync_ = true;
  if (!everything) return;
  AddKeys(volumes_, dirty_volumes_);
  AddKeys(creations_, dirty_creations_);
  AddKeys(notes_, dirty_notes_);
}

void Ledger::SetTrouble(const absl::Status& status) {
  if (status.ok() != trouble_.ok()) {
    world_.trace.Write({.event = "notice",
                        .error = base::Why(status),
                        .reason = status.ok() ? "the ledger is being kept again"
                                              : "the ledger cannot be kept: calls pass in order, "
                                                "and releases that need it pause",
                        .cause = "ledger"});
  }
  trouble_ = status;
  written_.Notify();
}

}  // namespace shim::core
