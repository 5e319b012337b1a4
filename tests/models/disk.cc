#include "models/disk.h"

namespace shim::sim {
namespace {

template <typename Entries, typename Map>
void Merge(const Entries& entries, Map& map) {
  for (const auto& [key, value] : entries) {
    if (value) {
      map[key] = *value;
    } else {
      map.erase(key);
    }
  }
}

}  // namespace

void Disk::Contents::Apply(const core::Changes& changes) {
  boot_id = changes.boot_id.value_or(boot_id);
  Merge(changes.volumes, volumes);
  Merge(changes.creations, creations);
  Merge(changes.notes, notes);
}

async::Future<absl::StatusOr<std::shared_ptr<const core::Records>>> Disk::Open() {
  auto records = std::make_shared<core::Records>();
  *records = {.boot_id = written_.boot_id, .notes = written_.notes, .behind = behind_};
  for (const auto& [id, volume] : written_.volumes) records->volumes.push_back(volume);
  for (const auto& [name, creation] : written_.creations) records->creations.push_back(creation);
  return decltype(Open())::Ready(std::move(records));
}

async::Future<absl::Status> Disk::Write(core::Changes changes) {
  async::Future<absl::Status> done;
  sim_.Spawn(Land(std::move(changes), life_, done));
  return done;
}

async::Task<> Disk::Land(core::Changes changes, int life, async::Future<absl::Status> done) {
  const absl::Time began = sim_.Now();
  const bool stalls = sim_.Fault(1) && sim_.Percent(20);
  co_await async::Sleep(sim_.faults ? sim_.UpTo(absl::Milliseconds(stalls ? 6000 : 30))
                                    : absl::Milliseconds(1));
  while (hangs) co_await async::Sleep(absl::Seconds(1));
  if (life != life_) co_return;
  behind_ = full;
  if (full) {
    done.Resolve(absl::ResourceExhaustedError("the disk is full"));
    co_return;
  }
  kept_until_ = began;
  written_.Apply(changes);
  unsynced_.push_back(std::move(changes));
  if (unsynced_.back().sync) {
    for (const core::Changes& earlier : std::exchange(unsynced_, {})) synced_.Apply(earlier);
  }
  done.Resolve(absl::OkStatus());
}

void Disk::PowerOff() {
  written_ = synced_;
  unsynced_.clear();
}

void Disk::Wipe() {
  synced_ = {};
  PowerOff();
}

}  // namespace shim::sim
