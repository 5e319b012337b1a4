#include "core/chores.h"

#include <algorithm>

#include "core/attaching.h"
#include "core/staging.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstChorePause = absl::Seconds(1);
constexpr absl::Duration kLongestChorePause = absl::Seconds(16);

bool IsUnsettled(const Step& step) { return step.state == State::kPublished && step.uncertain; }

flow::Task<> SettlePublishes(Steward& steward, std::string volume_id) {
  const std::vector<Step> known = steward.book.Steps(volume_id, State::kPublished);
  if (std::none_of(known.begin(), known.end(), IsUnsettled)) co_return;
  const absl::Time asked = steward.Now();
  const std::shared_ptr<const MountTable> table = co_await steward.world.host.Mounts();
  if (!table || !steward.lines.In(VolumeLine(volume_id)).empty()) co_return;
  for (Step& step : steward.book.Steps(volume_id, State::kPublished)) {
    if (!step.uncertain || asked < step.may_land_until ||
        !steward.QuietSince(volume_id, step.place, asked)) {
      continue;
    }
    step.uncertain = false;
    if (IsMounted(*table, step.place)) {
      steward.book.Put(volume_id, step);
    } else {
      steward.book.Drop(volume_id, step.state, step.place);
    }
  }
}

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
         std::any_of(volume->steps.begin(), volume->steps.end(), [](const Step& step) {
           return step.debt != Debt::kNone || IsUnsettled(step);
         });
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
    co_await SettlePublishes(steward_, volume_id);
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
