#include "core/status.h"

#include <algorithm>

#include "core/calls/forced.h"
#include "core/model/report.h"
#include "lib/base/text.h"

namespace shim::core {
namespace {

constexpr absl::Duration kStuckAfter = absl::Minutes(1);

std::string In(absl::Duration wait) {
  return wait < absl::Seconds(1)
             ? "now"
             : "in " + absl::FormatDuration(absl::Trunc(wait, absl::Seconds(1)));
}

std::optional<Notice> OutlookOf(const Status& core, const Volume& volume, const Step& step) {
  if (!step.needs_cleanup() || !IsHeld(step)) return std::nullopt;
  if (!core.ledger.IsKept()) {
    return Notice{"ledger", "its release is paused while the ledger cannot be kept"};
  }
  if (step.level == Level::kAttached) {
    if (!step.undone()) return std::nullopt;
    return Notice{"settle", "it was detached from node " + step.place +
                                ", but a lost attach may still land; the last repeat of the "
                                "detach is due " +
                                In(step.may_land_until - core.ledger.Now())};
  }
  if (LevelOf(volume) == Level::kPublished) {
    return Notice{"owed-unstage", "it will be unstaged after its last unpublish"};
  }
  if (step.unacknowledged()) {
    return Notice{"abandoned-stage",
                  "no caller heard of its stage; unless the engine retries, the "
                  "unstage is due " +
                      In(core.stages.AbandonedAt(volume.id) - core.ledger.Now())};
  }
  return Notice{"owed-unstage", "an unstage is owed, and is retried until it succeeds"};
}

VolumeReport ReportOn(const Status& core, const Volume& volume) {
  VolumeReport report = {.volume = volume,
                         .sick_mounts = core.mounts.SickMountsOf(volume.id),
                         .usage = core.mounts.UsageOf(volume.id)};
  for (SickMount& sick : report.sick_mounts)
    sick.remedy = "stop its users, so that it is unmounted, and start them again";
  report.last_error = core.history.Of(volume.id).last_error;
  report.last_error_time = core.history.Of(volume.id).last_error_time;
  bool failing = false;
  for (const Step& step : volume.steps) {
    if (const auto notice = OutlookOf(core, volume, step)) {
      report.outlook.push_back(*notice);
      failing =
          failing || (core.ledger.Now() - step.since > kStuckAfter && !report.last_error.empty());
    }
  }
  report.stuck = failing && LevelOf(volume) != Level::kPublished;
  std::erase_if(report.volume.steps, [](const Step& step) { return !IsHeld(step); });
  return report;
}

void AddNotices(const Status& core, Report& report) {
  if (const absl::Status& trouble = core.ledger.trouble(); !trouble.ok()) {
    report.notices.push_back({"ledger",
                              "the ledger cannot be kept (" + base::Why(trouble) +
                                  "): calls pass in order, and releases that need it pause",
                              "mend the state folder's disk, or let the other shim end; the ledger "
                              "then catches up by itself",
                              "", /*problem=*/true});
  }
  for (Notice& crash : core.crashes.Notices()) report.notices.push_back(std::move(crash));
  if (const std::string& flag = core.policy.restore_owners_flag; !flag.empty()) {
    report.remarks.push_back(
        {{"restore", "with this plugin, a restore loses the owners and modes of its files",
          "start the plugin with " + flag + "=true"},
         /*warning=*/true});
  }
  for (Notice& forced : ForcedNotices(core.ledger)) report.notices.push_back(std::move(forced));
  for (const RepairSetting& repair : kRepairSettings) {
    const std::string name = repair.name;
    const Mode mode = core.policy.repairs.*repair.mode;
    if (mode == Mode::kOn) continue;
    report.notices.push_back({"repairs",
                              "the repair \"" + name +
                                  (mode == Mode::kOff ? "\" is off" : "\" only reports") +
                                  repair.loss,
                              "set it to \"on\" for the shim to act"});
  }
}

}  // namespace

Report Status::DescribeLocal(const std::string& volume_id) const {
  Report report = {
      .now = ledger.Now(), .engine = engine->traits().name, .advice = engine->traits().advice};
  if (volume_id.empty()) {
    for (const auto& [id, volume] : ledger.volumes()) {
      report.volumes.push_back(ReportOn(*this, volume));
    }
  } else if (const Volume* volume = ledger.Find(volume_id)) {
    report.volumes.push_back(ReportOn(*this, *volume));
  }
  for (const Operation* operation : operations.all()) {
    const Request& request = operation->request;
    report.calls.push_back({request.method, request.volume_id, request.name, request.node_id,
                            operation->origin, operation->since,
                            static_cast<int>(operation->callers.size()), operation->waits_for});
  }
  for (const auto& [name, creation] : ledger.creations()) {
    if (creation.lost_at) report.orphans.push_back(creation);
  }
  report.failures = history.Failures();
  AddNotices(*this, report);
  if (annotate) annotate(report);
  return report;
}

Report Status::Describe(const std::string& volume_id) const {
  Report report = DescribeLocal(volume_id);
  engine->Describe(report);
  std::erase_if(report.volumes, [&](const VolumeReport& one) {
    return !volume_id.empty() && one.volume.id != volume_id;
  });
  std::sort(report.volumes.begin(), report.volumes.end(),
            [](const VolumeReport& a, const VolumeReport& b) { return a.volume.id < b.volume.id; });
  return report;
}

}  // namespace shim::core
