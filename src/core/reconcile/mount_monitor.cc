#include "core/reconcile/mount_monitor.h"

#include "core/model/mounts.h"
#include "core/ports/plugin.h"
#include "lib/base/text.h"

namespace shim::core {
namespace {

// A restart is when mounts die.
constexpr absl::Duration kFirstCheck = absl::Seconds(1);
constexpr absl::Duration kMeasurePatience = absl::Seconds(1);

}  // namespace

MountMonitor::MountMonitor(const World& world, const Policy& policy, const Ledger& ledger,
                           const OperationTable& operations, const CallHistory& history,
                           const Tracer& tracer)
    : world_(world),
      policy_(policy),
      ledger_(ledger),
      operations_(operations),
      history_(history),
      tracer_(tracer) {
  if (policy.mount_check_interval) world.executor.Spawn(Run());
}

std::vector<SickMount> MountMonitor::SickMountsOf(const std::string& volume_id) const {
  std::vector<SickMount> sick;
  for (const Step& publish : ledger_.Steps(volume_id, Level::kPublished)) {
    const auto known = health_.find(publish.place);
    if (known != health_.end() && known->second.sick && publish.since <= known->second.checked)
      sick.push_back(*known->second.sick);
  }
  return sick;
}

bool MountMonitor::HasLostMount() const {
  return std::ranges::any_of(ledger_.volumes(), [this](const auto& entry) {
    return std::ranges::count(SickMountsOf(entry.first), "lost", &SickMount::cause) > 0;
  });
}

std::optional<Usage> MountMonitor::UsageOf(const std::string& volume_id) const {
  if (ledger_.Steps(volume_id, Level::kPublished).empty()) return std::nullopt;
  const auto known = measurements_.find(volume_id);
  const Usage none = {.unknown = "the plugin has not answered yet"};
  return known == measurements_.end() ? none : known->second.last.value_or(none);
}

async::Task<> MountMonitor::Measure() {
  std::erase_if(measurements_, [this](const auto& entry) {
    return entry.second.asked.ready() && ledger_.Steps(entry.first, Level::kPublished).empty();
  });
  std::vector<async::Future<VolumeStats>> asked;
  for (const auto& [id, volume] : ledger_.volumes()) {
    const auto publish = std::ranges::find(volume.steps, Level::kPublished, &Step::level);
    // The call keeps the mount busy, and would make an unmount fail.
    if (publish != volume.steps.end() && operations_.IsIdle(id))
      asked.push_back(Stats(id, *publish));
  }
  const absl::Time end = ledger_.Now() + kMeasurePatience;
  for (const async::Future<VolumeStats>& one : asked) co_await one.Within(end - ledger_.Now());
}

async::Future<VolumeStats> MountMonitor::Stats(const std::string& volume_id, const Step& publish) {
  const auto [known, is_new] = measurements_.try_emplace(volume_id);
  async::Future<VolumeStats>& asked = known->second.asked;
  if (!is_new && !asked.ready()) return asked;
  asked = {};
  world_.executor.Spawn(AskStats(volume_id, publish, asked));
  return asked;
}

async::Task<> MountMonitor::AskStats(std::string volume_id, Step publish,
                                     async::Future<VolumeStats> stats) {
  // The plugin would hang on such a mount too, perhaps with a lock held.
  const absl::Status status = co_await world_.host.CheckFileSystem(publish.place);
  VolumeStats told = {{.unknown = "its mount is sick"}};
  if (!absl::IsDeadlineExceeded(status) && !absl::IsDataLoss(status))
    told = co_await world_.plugin.Stats(volume_id, publish.place, publish.staging_path);
  told.usage.measured = absl::FromUnixSeconds(absl::ToUnixSeconds(ledger_.Now()));
  measurements_.at(volume_id).last = told.usage;
  stats.Resolve(std::move(told));
}

async::Task<> MountMonitor::Run() {
  for (absl::Duration pause = kFirstCheck;; pause = *policy_.mount_check_interval) {
    co_await async::Sleep(pause);
    std::map<std::string, std::pair<std::string, Step>> publishes;  // By path.
    for (const auto& [id, volume] : ledger_.volumes()) {
      for (const Step& step : volume.steps) {
        if (step.level == Level::kPublished) publishes[step.place] = {id, step};
      }
    }
    std::erase_if(health_, [&](const auto& entry) {
      return !entry.second.checking && !publishes.contains(entry.first);
    });
    if (operations_.stopping) continue;
    const absl::Time asked = ledger_.Now();
    co_await Measure();
    if (publishes.empty()) continue;
    const std::shared_ptr<const MountTable> table = co_await world_.host.Mounts();
    // The shim cannot reach the plugin's paths then, and might look at others of the same name.
    if (!table) continue;
    for (const auto& [path, publish] : publishes) {
      const auto& [id, step] = publish;
      // A check keeps the mount busy, and would make an unmount fail.
      if (step.uncertain() || !operations_.IsIdle(id)) continue;
      if (!std::exchange(health_[path].checking, true))
        world_.executor.Spawn(Check(id, step, IsMounted(*table, path), asked));
    }
  }
}

async::Task<> MountMonitor::Check(std::string volume_id, Step publish, bool mounted,
                                  absl::Time asked) {
  Health& health = health_[publish.place];
  health.was_mounted = health.was_mounted || mounted;
  const bool gone = health.was_mounted && !mounted;
  const std::optional<SickMount> sick = co_await Diagnose(volume_id, publish, gone);
  health.checking = false;
  if (!operations_.IsIdle(volume_id) || !history_.QuietSince(volume_id, publish.place, asked))
    co_return;
  if (sick.value_or(SickMount()).cause != health.sick.value_or(SickMount()).cause) {
    tracer_.Write({.event = "notice",
                   .volume_id = volume_id,
                   .path = publish.place,
                   .reason = sick ? sick->text : "its mount works again",
                   .cause = "sick-mount"});
  }
  health.sick = sick;
  health.checked = asked;
}

async::Task<std::optional<SickMount>> MountMonitor::Diagnose(std::string volume_id, Step publish,
                                                             bool gone) {
  SickMount sick = {.path = publish.place};
  const absl::Status status = co_await world_.host.CheckFileSystem(publish.place);
  if (gone || absl::IsNotFound(status)) {
    sick.cause = "lost";
    sick.text = "its mount has gone from the node, so no new container can have it";
  } else if (absl::IsDeadlineExceeded(status)) {
    sick.cause = "hung";
    sick.text = "its file system does not respond";
  } else if (absl::IsDataLoss(status)) {
    sick.cause = "dead";
    sick.text = "its file system fails: " + base::Why(status);
  } else {
    const auto known = measurements_.find(volume_id);
    if (!policy_.trust_volume_condition || known == measurements_.end()) co_return std::nullopt;
    const async::Future<VolumeStats> asked = known->second.asked;
    const std::optional<std::string> condition = (co_await asked).abnormal;
    if (!condition) co_return std::nullopt;
    sick.cause = "abnormal";
    sick.text = "the plugin calls its condition abnormal: " + *condition;
  }
  co_return sick;
}

}  // namespace shim::core
