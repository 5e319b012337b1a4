#include "engines/nomad/node/stopping.h"

#include "core/ledger/notes.h"
#include "engines/nomad/state/view.h"

namespace shim::nomad {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(1);
constexpr absl::Duration kMemory = absl::Hours(1);

// By target path: the volume. The number is the note's format.
constexpr core::Notes<std::string> kStopping("nomad/stopping/1/");

std::string AllocationAt(const std::string& path) {
  return ParseTargetPath(path).value_or(TargetPath()).allocation;
}

}  // namespace

void StoppingUsers::Add(const core::Request& unpublish) {
  const std::string& path = unpublish.target_path;
  const core::Ledger& ledger = link_.ledger;
  const bool may_have_had_it =
      ledger.was_behind() || !ledger.IsKept() ||
      ledger.Find(unpublish.volume_id, core::Level::kPublished, path) != nullptr;
  if (!ParseTargetPath(path) || !link_.api.IsSetUp() || !may_have_had_it) return;
  kStopping.Set(link_.ledger, path, unpublish.volume_id);
  added_.Notify();
}

async::Task<> StoppingUsers::AddUnrecorded() {
  co_await link_.ledger.opened();
  if (!link_.ledger.was_behind()) co_return;
  std::vector<core::Request> unpublishes;
  for (const auto& [id, volume] : link_.ledger.volumes()) {
    for (const core::Step& step : link_.ledger.Steps(id, core::Level::kPublished))
      unpublishes.push_back({.volume_id = id, .target_path = step.place});
  }
  for (const core::Request& unpublish : unpublishes) Add(unpublish);
}

std::map<std::string, std::string> StoppingUsers::Volumes() const {
  std::map<std::string, std::string> volumes;
  for (const std::string& path : kStopping.Keys(link_.ledger))
    volumes[path] = *kStopping.Get(link_.ledger, path);
  return volumes;
}

// Of an allocation that is lost or not listed, the servers do not have the client's word. A client
// that they can reach again gets the time to hear of it and to stop it.
std::optional<Allocation> StoppingUsers::StillRunning(const std::vector<Allocation>& listed,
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

async::Task<> StoppingUsers::Run(async::Signal& changed) {
  for (absl::Duration pause;;) {
    if (Volumes().empty() || link_.own_node_id.empty()) {
      // The ledger and the node's ID come by themselves, at the start.
      const bool started = link_.ledger.opened().ready() && !link_.own_node_id.empty();
      co_await added_.Wait(started ? absl::InfiniteDuration() : kLongestPause);
      pause = absl::ZeroDuration();
      continue;
    }
    const std::vector<std::string> paths = kStopping.Keys(link_.ledger);
    const auto listed = co_await link_.api.AllocationsOn(link_.own_node_id);
    if (!listed.ok()) unknown_since_.clear();
    for (const std::string& path : paths) {
      if (!listed.ok() || StillRunning(*listed, AllocationAt(path))) continue;
      kStopping.Erase(link_.ledger, path);
      changed.Notify();
    }
    pause = core::Doubled(pause, kFirstPause, kLongestPause);
    if (!Volumes().empty()) co_await async::Sleep(pause);
  }
}

async::Task<absl::StatusOr<std::optional<Allocation>>> StoppingUsers::FindBeside(
    const core::Request& publish) {
  std::set<std::string> others;
  for (const auto& [path, volume_id] : Volumes()) {
    if (volume_id == publish.volume_id && !IsReadOnly(path)) others.insert(AllocationAt(path));
  }
  for (const core::Step& step : link_.ledger.Steps(publish.volume_id, core::Level::kPublished)) {
    if (!IsReadOnly(step.place)) others.insert(AllocationAt(step.place));
  }
  others.erase(AllocationAt(publish.target_path));
  others.erase("");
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
