#include "core/reconcile/cleanup_loop.h"

#include <algorithm>

namespace shim::core {
namespace {

constexpr absl::Duration kFirstPause = absl::Seconds(1);
constexpr absl::Duration kLongestPause = absl::Seconds(16);

bool IsUnsettled(const Step& step) { return step.level == Level::kPublished && step.uncertain(); }

}  // namespace

CleanupLoop::CleanupLoop(async::Executor& executor, Host& host, Ledger& ledger,
                         OperationTable& operations, const CallHistory& history, StageRule& stages,
                         const AttachRule& attaches)
    : executor_(executor),
      host_(host),
      ledger_(ledger),
      operations_(operations),
      history_(history),
      stages_(stages),
      attaches_(attaches) {
  executor_.Spawn(Resume());
}

async::Task<> CleanupLoop::Resume() {
  co_await ledger_.opened();
  std::set<std::string> owing;
  for (const auto& [id, volume] : ledger_.volumes()) {
    if (NeedsCleanup(id)) owing.insert(id);
  }
  for (const std::string& id : owing) Consider(id);
}

bool CleanupLoop::NeedsCleanup(const std::string& volume_id) const {
  const Volume* volume = ledger_.Find(volume_id);
  return volume != nullptr &&
         std::any_of(volume->steps.begin(), volume->steps.end(),
                     [](const Step& step) { return step.needs_cleanup() || IsUnsettled(step); });
}

void CleanupLoop::Consider(const std::string& volume_id) {
  if (NeedsCleanup(volume_id) && running_.insert(volume_id).second) {
    executor_.Spawn(CleanUp(volume_id));
  }
}

async::Task<> CleanupLoop::CleanUp(std::string volume_id) {
  absl::Duration pause;
  // Most stages are acknowledged at once, and then need no timer.
  while (NeedsCleanup(volume_id)) {
    pause = Doubled(pause, kFirstPause, kLongestPause);
    const absl::Duration abandoned_in = stages_.AbandonedAt(volume_id) - ledger_.Now();
    const bool sooner = abandoned_in > absl::ZeroDuration() && abandoned_in < pause;
    const absl::Duration wait = sooner ? abandoned_in : pause;
    co_await async::Sleep(wait);
    if (!ledger_.IsKept() || operations_.stopping) continue;
    co_await SettlePublishes(volume_id);
    if (stages_.HasDueUnstage(volume_id, Grace::kUsual)) {
      Operation operation(operations_, UnstageRequest(volume_id, ""), Origin::kShim);
      co_await operation.Wait();
      co_await stages_.SendOwedUnstages(operation, volume_id, Grace::kUsual);
    }
    co_await attaches_.RepeatDetaches(volume_id);
  }
  running_.erase(volume_id);
}

async::Task<> CleanupLoop::SettlePublishes(std::string volume_id) {
  const std::vector<Step> known = ledger_.Steps(volume_id, Level::kPublished);
  if (std::none_of(known.begin(), known.end(), IsUnsettled)) co_return;
  const absl::Time asked = ledger_.Now();
  const std::shared_ptr<const MountTable> table = co_await host_.Mounts();
  if (!table || !operations_.IsIdle(volume_id)) co_return;
  for (Step& step : ledger_.Steps(volume_id, Level::kPublished)) {
    if (!step.uncertain() || asked < step.may_land_until ||
        !history_.QuietSince(volume_id, step.place, asked)) {
      continue;
    }
    step.Apply(StepEvent::kConfirmed);
    if (IsMounted(*table, step.place)) {
      ledger_.Put(volume_id, step);
    } else {
      ledger_.Drop(volume_id, step.level, step.place);
    }
  }
}

}  // namespace shim::core
