#include "engines/nomad/node/mount_users.h"

#include "core/ledger/notes.h"
#include "engines/nomad/state/view.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(1);
constexpr absl::Duration kPauseWhileRunning = absl::Seconds(15);
constexpr absl::Duration kMemory = absl::Hours(1);

// By target path: the volume. The number is the note's format.
constexpr core::Notes<std::string> kKept("nomad/stopping/1/");
// Under the empty key, the boot that the notes are from; and the target paths of earlier ones.
constexpr core::Notes<std::string> kBoot("nomad/boot/1/");

std::string AllocationAt(const std::string& path) {
  return ParseTargetPath(path).value_or(TargetPath()).allocation;
}

}  // namespace

std::map<std::string, std::string> PublishesIn(const core::Ledger& ledger) {
  std::map<std::string, std::string> publishes;
  for (const auto& [id, volume] : ledger.volumes()) {
    for (const core::Step& step : volume.steps) {
      if (step.level == core::Level::kPublished && ParseTargetPath(step.place))
        publishes[step.place] = id;
    }
  }
  return publishes;
}

void MountUsers::Keep(const std::string& volume_id, const std::string& path) {
  if (ParseTargetPath(path) && link_.api.IsSetUp() && !kBoot.Has(link_.ledger, path))
    kKept.Set(link_.ledger, path, volume_id);
}

void MountUsers::NoteBoot(const std::string& boot_id) {
  core::Ledger& ledger = link_.ledger;
  const std::string before = kBoot.Get(ledger, "").value_or("");
  // A ledger that has missed writes may have missed a user of this boot.
  if (ledger.was_behind() || before != boot_id) {
    for (const std::string& path : kBoot.Keys(ledger)) kBoot.Erase(ledger, path);
  }
  kBoot.Set(ledger, "", boot_id);
  if (ledger.was_behind() || before.empty() || boot_id.empty() || before == boot_id) return;
  for (const auto& [path, volume_id] : All()) {
    kKept.Erase(ledger, path);
    kBoot.Set(ledger, path, volume_id);
  }
}

void MountUsers::Renew(const std::string& path) {
  if (!path.empty()) kBoot.Erase(link_.ledger, path);
}

void MountUsers::Review() {
  pause_ = absl::ZeroDuration();
  review_.Notify();
}

std::map<std::string, std::string> MountUsers::All() const {
  std::map<std::string, std::string> users = PublishesIn(link_.ledger);
  for (const std::string& path : kKept.Keys(link_.ledger))
    users[path] = *kKept.Get(link_.ledger, path);
  return users;
}

// Of an allocation that is lost or not listed, the servers do not have the client's word. A client
// that they can reach again gets the time to hear of it and to stop it.
std::optional<Allocation> MountUsers::StillRunning(const std::vector<Allocation>& listed,
                                                   const std::string& id) {
  const absl::Time now = link_.Now();
  std::erase_if(unknown_since_, [&](const auto& entry) { return now - entry.second > kMemory; });
  const auto found = std::ranges::find(listed, id, &Allocation::id);
  if (found != listed.end() && found->state != "lost") {
    unknown_since_.erase(id);
    return found->ended ? std::nullopt : std::optional(*found);
  }
  if (now - unknown_since_.try_emplace(id, now).first->second >= kTimeToCatchUp)
    return std::nullopt;
  return Allocation{.id = id, .told_to_stop = true};
}

async::Task<> MountUsers::Run(async::Signal& changed) {
  core::Ledger& ledger = link_.ledger;
  while (true) {
    std::vector<std::string> paths = kKept.Keys(ledger);
    std::erase_if(paths, [&](const std::string& path) {
      return ledger.Find(*kKept.Get(ledger, path), core::Level::kPublished, path) != nullptr;
    });
    if (paths.empty() || link_.own_node_id.empty()) {
      co_await review_.Wait(kLongestPause);
      continue;
    }
    const auto listed = co_await link_.api.AllocationsOn(link_.own_node_id);
    if (!listed.ok()) unknown_since_.clear();
    bool stopping = !listed.ok();
    for (const std::string& path : listed.ok() ? paths : std::vector<std::string>()) {
      if (const std::optional<Allocation> user = StillRunning(*listed, AllocationAt(path))) {
        stopping = stopping || user->told_to_stop;
      } else {
        kKept.Erase(ledger, path);
        changed.Notify();
      }
    }
    pause_ = core::Doubled(pause_, kFirstPause, stopping ? kLongestPause : kPauseWhileRunning);
    co_await review_.Wait(pause_);
  }
}

async::Task<absl::StatusOr<std::optional<Allocation>>> MountUsers::FindBeside(
    const core::Request& publish) {
  std::set<std::string> others;
  for (const auto& [path, volume_id] : All()) {
    if (volume_id == publish.volume_id && !IsReadOnly(path)) others.insert(AllocationAt(path));
  }
  others.erase(AllocationAt(publish.target_path));
  if (others.empty()) co_return std::nullopt;
  const auto listed = co_await link_.api.AllocationsOn(link_.own_node_id);
  if (!listed.ok()) co_return listed.status();
  for (const std::string& id : others) {
    // One that is meant to run has a claim under another registration of the same storage.
    const std::optional<Allocation> other = StillRunning(*listed, id);
    if (other && other->told_to_stop) co_return other;
  }
  co_return std::nullopt;
}

}  // namespace shim::nomad
