#include "commands/mover/overview.h"

#include <absl/strings/str_cat.h>

#include "commands/mover/run.h"

namespace shim::mover {
namespace {

// A command takes the outcome of its own order at once.
constexpr absl::Duration kUnclaimed = absl::Seconds(5);

std::string Stamp(const google::protobuf::Timestamp& time) {
  return absl::FormatTime("%Y-%m-%d %H:%M UTC", admin::TimeOf(time), absl::UTCTimeZone());
}

void AddProblems(const pb::Order& order, absl::Time now, std::vector<core::Notice>& notices) {
  const auto add = [&](const std::string& text, const std::string& remedy) {
    notices.push_back({core::kBackupTopic, text, remedy, "", /*problem=*/true});
  };
  const std::string what = WordsFor(order.request());
  const std::string end = "csi-shim schedule rm " + base::Quoted(order.name());
  const absl::Duration every = absl::Seconds(order.every_seconds());
  if (order.request().kind() == kCleanUp) {
    add("a copy or backup has left something behind: " + order.run().progress(),
        "mend that; the shim goes on trying, until you run: " + end);
  }
  const pb::Outcome& last = order.last();
  if (!last.error().empty() && every > absl::ZeroDuration()) {
    add(absl::StrCat(what, " failed at ", Stamp(last.ended()), ": ", last.error()),
        "mend that, and run its command again or wait for the next run; to end the schedule: " +
            end);
  } else if (!last.error().empty() && !order.cancelled() &&
             now - admin::TimeOf(last.ended()) > kUnclaimed) {
    add(absl::StrCat(what, " failed at ", Stamp(last.ended()), ": ", last.error()),
        "mend that, and run its command again; to dismiss this: " + end);
  }
  if (every > absl::ZeroDuration() && now - admin::TimeOf(order.due()) > core::kLongWait) {
    add(absl::StrCat(what, " has missed its run of ", Stamp(order.due()),
                     order.has_run() ? ", as the last is not done: " + order.run().progress() : ""),
        order.has_run() ? "mend that, or give the schedule a longer period"
                        : "see that the plugin runs with this version of the shim on Swarm's "
                          "leader, or in all of Nomad's controllers");
  }
}

}  // namespace

std::string WordsFor(const pb::Request& request) {
  const std::string& kind = request.kind();
  if (kind == "backup") return "the backup of " + request.source() + " to " + request.repository();
  if (kind == "snapshot") return "the snapshot of " + request.source();
  if (kind == "copy" || kind == "restore") return "the " + kind + " into " + request.target();
  if (kind == "list") return "the listing of " + request.repository();
  return kind == kCleanUp ? "the clean-up" : "the removal of " + request.subject();
}

absl::StatusOr<Overview> ReadOverview(const Platform& platform, const std::string& driver) {
  ASSIGN_OR_RETURN(const std::vector<Entry> entries, platform.store().List(driver));
  Overview all = {AllOf<pb::Order>(entries), AllOf<pb::Unfinished>(entries),
                  AllOf<pb::LastBackup>(entries)};
  for (const pb::Order& order : all.orders) {
    if (order.has_run() || order.has_due()) all.targets.insert(order.request().target());
  }
  const auto is_anothers = [&](const auto& one) { return one.driver() != driver; };
  std::erase_if(all.orders, is_anothers);
  std::erase_if(all.unfinished, is_anothers);
  std::erase_if(all.backups, is_anothers);
  const auto is_snapshot = [](const Entry& entry) { return entry.kind.ends_with("snapshot"); };
  if (std::ranges::any_of(entries, is_snapshot)) {
    ASSIGN_OR_RETURN(all.snapshots, platform.Snapshots(driver));
  }
  return all;
}

void Describe(const Overview& overview, absl::Time now, core::Report& report) {
  for (const Snapshot& one : overview.snapshots) {
    if (one.state == Snapshot::State::kReady && !one.removed && !one.name.starts_with(kOwnPrefix))
      report.last_snapshots[one.source_id] = one.created;
  }
  for (const pb::LastBackup& last : overview.backups)
    report.last_backups[last.volume_id()] = admin::TimeOf(last.backup().time());
  for (const pb::Order& order : overview.orders) AddProblems(order, now, report.notices);
  for (const pb::Unfinished& mark : overview.unfinished) {
    if (overview.targets.contains(mark.volume())) continue;
    report.notices.push_back({core::kUnfinishedTopic,
                              "no task gets " + mark.volume() + ", as " + core::kUnfinished,
                              core::kUnfinishedRemedy});
  }
}

}  // namespace shim::mover
