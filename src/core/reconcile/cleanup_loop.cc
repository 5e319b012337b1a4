#include "core/reconcile/cleanup_loop.h"

#include <algorithm>

#include "core/rules/attach.h"
#include "core/rules/stage.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Seconds(16);

bool IsUnsettled(const Step& step) { return step.state == State::kPublished && step.uncertain; }

async::Task<> SettlePublishes(Steward& steward, std::string volume_id) {
  const std::vector<Step> known = steward.ledger.Steps(volume_id, State::kPublished);
  if (std::none_of(known.begin(), known.end(), IsUnsettled)) co_return;
  const absl::Time asked = steward.Now();
  const std::shared_ptr<const MountTable> table = co_await steward.world.host.Mounts();
  if (!table || !steward.lines.In(VolumeLine(volume_id)).empty()) co_return;
  for (Step& step : steward.ledger.Steps(volume_id, State::kPublished)) {
    if (!step.uncertain || asked < step.may_land_until ||
        !steward.QuietSince(volume_id, step.place, asked)) {
      continue;
    }
    step.uncertain = false;
    if (IsMounted(*table, step.place)) {
      steward.ledger.Put(volume_id, step);
    } else {
      steward.ledger.Drop(volume_id, step.state, step.place);
    }
  }
}

}  // namespace

CleanupLoop::CleanupLoop(Steward& steward) : steward_(steward) {
  steward.world.executor.Spawn(Resume());
}

async::Task<> CleanupLoop::Resume() {
  co_await steward_.ledger.opened();
  std::set<std::string> owing;
  for (const auto& [id, volume] : steward_.ledger.volumes()) {
    if (Owes(id)) owing.insert(id);
  }
  for (const std::string& id : owing) Consider(id);
}

bool CleanupLoop::Owes(const std::string& volume_id) const {
  const Volume* volume = steward_.ledger.Find(volume_id);
  return volume != nullptr &&
         std::any_of(volume->steps.begin(), volume->steps.end(), [](const Step& step) {
           return step.debt != Debt::kNone || IsUnsettled(step);
         });
}

void CleanupLoop::Consider(const std::string& volume_id) {
  if (Owes(volume_id) && tended_.insert(volume_id).second) {
    steward_.world.executor.Spawn(Tend(volume_id));
  }
}

async::Task<> CleanupLoop::Tend(std::string volume_id) {
  absl::Duration pause;
  // Most stages are acknowledged within the same round, and then need no timer.
  while (Owes(volume_id)) {
    pause = Doubled(pause, kFirstPause, kLongestPause);
    const absl::Duration abandoned_in = AbandonedAt(steward_, volume_id) - steward_.Now();
    const bool sooner = abandoned_in > absl::ZeroDuration() && abandoned_in < pause;
    const absl::Duration wait = sooner ? abandoned_in : pause;
    co_await async::Sleep(wait);
    if (!steward_.ledger.IsKept() || steward_.finishing) continue;
    co_await SettlePublishes(steward_, volume_id);
    if (OwesUnstage(steward_, volume_id, Patience::kUsual)) {
      Operation operation(steward_, UnstageRequest(volume_id, ""), Origin::kShim);
      co_await operation.Wait();
      co_await PayUnstages(steward_, operation, volume_id, Patience::kUsual);
    }
    co_await RepeatDetaches(steward_, volume_id);
  }
  tended_.erase(volume_id);
}

}  // namespace shim::core
