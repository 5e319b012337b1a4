#include "core/chores.h"

#include <algorithm>

#include "core/attaching.h"
#include "core/staging.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstChorePause = absl::Seconds(1);
constexpr absl::Duration kLongestChorePause = absl::Seconds(16);

}  // namespace

Chores::Chores(Steward& steward) : steward_(steward) { steward.world.executor.Spawn(Resume()); }

flow::Task<> Chores::Resume() {
  co_await steward_.book.opened();
  std::set<std::string> owing;
  for (const auto& [id, volume] : steward_.book.volumes()) {
    if (Owes(id)) owing.insert(id);
  }
  for (const std::string& id : owing) Consider(id);
}

bool Chores::Owes(const std::string& volume_id) const {
  const Volume* volume = steward_.book.Find(volume_id);
  return volume != nullptr &&
         std::any_of(volume->steps.begin(), volume->steps.end(),
                     [](const Step& step) { return step.debt != Debt::kNone; });
}

void Chores::Consider(const std::string& volume_id) {
  if (Owes(volume_id) && tended_.insert(volume_id).second) {
    steward_.world.executor.Spawn(Tend(volume_id));
  }
}

flow::Task<> Chores::Tend(std::string volume_id) {
  absl::Duration pause;
  // Most stages are acknowledged within the same round, and then need no timer.
  while (Owes(volume_id)) {
    pause = Doubled(pause, kFirstChorePause, kLongestChorePause);
    const absl::Duration abandoned_in = AbandonedAt(steward_, volume_id) - steward_.Now();
    const bool sooner = abandoned_in > absl::ZeroDuration() && abandoned_in < pause;
    const absl::Duration wait = sooner ? abandoned_in : pause;
    co_await flow::Sleep(wait);
    if (!steward_.book.IsKept() || steward_.finishing) continue;
    if (OwesUnstage(steward_, volume_id, Patience::kUsual)) {
      Turn turn(steward_, UnstageRequest(volume_id, ""), Origin::kShim);
      co_await turn.Wait();
      co_await PayUnstages(steward_, turn, volume_id, Patience::kUsual);
    }
    co_await RepeatDetaches(steward_, volume_id);
  }
  tended_.erase(volume_id);
}

}  // namespace shim::core
