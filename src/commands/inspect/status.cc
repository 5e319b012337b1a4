#include "commands/inspect/status.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "commands/inspect/sections.h"
#include "commands/inspect/usage.h"

namespace shim::inspect {
namespace {

constexpr size_t kMostInCell = 3;

std::string AFew(std::vector<std::string> names) {
  if (names.size() > kMostInCell) {
    const size_t more = names.size() - (kMostInCell - 1);
    names.resize(kMostInCell - 1);
    names.push_back(absl::StrCat("+", more));
  }
  return absl::StrJoin(names, ",");
}

Words StateCell(const Plugin& plugin, const api::Volume& volume) {
  const std::string state = plugin.WordFor(volume.state());
  if (!volume.sick_mounts().empty()) return {state + " (sick)", Tone::kBad};
  if (!plugin.DownNodeOf(volume).empty()) return {state + " (node down)", Tone::kBad};
  if (volume.stuck()) return {state + " (stuck)", Tone::kBad};
  if (volume.uncertain()) return {state + " (uncertain)", Tone::kWarning};
  return {state, state == "published" ? Tone::kGood : Tone::kPlain};
}

void PrintHeading(const Terminal& terminal, const Plugin& plugin) {
  const api::Shim& shim = plugin.shim();
  std::string about = shim.running() ? " on " + shim.node() : " (not running)";
  if (!shim.engine().empty() && plugin.HasEngine()) {
    absl::StrAppend(&about, ", ", shim.engine(), " ", shim.engine_version());
  }
  terminal.Line({{plugin.label(), Tone::kStrong}, about});
}

void PrintVolumes(const Terminal& terminal, const Plugin& plugin, absl::Time now) {
  std::vector<Row> rows;
  for (const api::Volume* one : plugin.AllVolumes()) {
    const api::Volume& volume = *one;
    std::vector<std::string> users;
    for (const api::User& user : volume.users()) users.push_back(user.name());
    rows.push_back({AllNamesOf(volume), volume.volume_id(), StateCell(plugin, volume),
                    AFew({volume.nodes().begin(), volume.nodes().end()}), AFew(users),
                    volume.has_since() ? Age(now - admin::TimeOf(volume.since())) : ""});
  }
  if (rows.empty()) return terminal.Line({"No volumes."});
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row[0].text; });
  rows.insert(rows.begin(), {"VOLUME", "ID", "STATE", "NODES", "USERS", "AGE"});
  terminal.Table(rows);
}

void PrintLastCopies(const Terminal& terminal, const api::Report& report) {
  const auto age = [](bool has, const google::protobuf::Timestamp& time) {
    return has ? Age(absl::Now() - admin::TimeOf(time)) + " ago" : "";
  };
  std::vector<Row> rows;
  for (const api::Volume& one : report.volumes()) {
    if (!one.has_last_snapshot() && !one.has_last_backup()) continue;
    rows.push_back({NameOf(one), age(one.has_last_snapshot(), one.last_snapshot()),
                    age(one.has_last_backup(), one.last_backup())});
  }
  if (rows.empty()) return;
  std::ranges::stable_sort(rows, {}, [](const Row& row) { return row[0].text; });
  rows.insert(rows.begin(), {"VOLUME", "LAST SNAPSHOT", "LAST BACKUP"});
  terminal.Line();
  terminal.Table(rows);
}

void PrintSection(const Terminal& terminal, const char* title, const std::vector<Row>& rows) {
  if (rows.size() == 1) return;
  terminal.Line();
  terminal.Line({{title, Tone::kWarning}});
  terminal.Table(rows, "  ");
}

void PrintFailures(const Terminal& terminal, const api::Report& report, absl::Time now) {
  std::vector<Row> rows = {{"VOLUME", "NODE", "FOR", "ERROR"}};
  for (const api::Failure& failure : OtherFailures(report)) {
    rows.push_back({failure.volume_id().empty() ? failure.name() : failure.volume_id(),
                    failure.node(), Age(now - admin::TimeOf(failure.since())), failure.error()});
  }
  PrintSection(terminal, "Calls that fail", rows);
}

void PrintUncertain(const Terminal& terminal, const api::Report& report, absl::Time now) {
  std::vector<Row> steps = {{"VOLUME", "MAY BE", "NODE", "AGE", "PATH"}};
  for (const api::Volume& volume : report.volumes()) {
    for (const api::Step& step : volume.steps()) {
      if (!step.uncertain()) continue;
      steps.push_back({NameOf(volume), step.state(), step.node(),
                       Age(now - admin::TimeOf(step.since())), step.path()});
    }
  }
  PrintSection(terminal, "Uncertain steps", steps);

  std::vector<Row> orphans = {{"NAME", "AGE", "ID FROM A LATER CREATE"}};
  for (const api::Orphan& orphan : report.orphans()) {
    orphans.push_back(
        {orphan.name(), Age(now - admin::TimeOf(orphan.since())), orphan.volume_id()});
  }
  PrintSection(terminal, "Possible orphans: a create's outcome was lost, so look in the storage",
               orphans);
}

}  // namespace

api::Report StatusOf(const std::vector<Plugin>& plugins) {
  api::Report all;
  for (const Plugin& plugin : plugins) all.MergeFrom(plugin.report);
  return all;
}

void PrintStatus(const Terminal& terminal, const std::vector<Plugin>& plugins) {
  for (const Plugin& plugin : plugins) {
    const api::Report& report = plugin.report;
    const absl::Time now = admin::TimeOf(plugin.shim().now());
    if (&plugin != plugins.data()) terminal.Line();
    PrintHeading(terminal, plugin);
    PrintVolumes(terminal, plugin, now);
    PrintUsage(terminal, plugin);
    PrintLastCopies(terminal, report);
    PrintNodes(terminal, report);
    PrintSickMounts(terminal, plugin.AllVolumes());
    PrintWaits(terminal, report.waits(), now);
    PrintFailures(terminal, report, now);
    PrintCalls(terminal, {report.calls().begin(), report.calls().end()}, now);
    PrintUncertain(terminal, report, now);
    if (report.notices().empty()) continue;
    terminal.Line();
    terminal.Line({{"Off or degraded", Tone::kWarning}});
    for (const api::Notice& notice : report.notices()) PrintNotice(terminal, notice);
  }
}

void PrintCalls(const Terminal& terminal, const std::vector<api::Call>& calls, absl::Time now) {
  std::vector<Row> rows = {{"METHOD", "VOLUME", "NODE", "FROM", "AGE", "WAITS FOR"}};
  for (const api::Call& call : calls) {
    rows.push_back({call.method(), call.volume_id().empty() ? call.name() : call.volume_id(),
                    call.node(), call.origin(), Age(now - admin::TimeOf(call.since())),
                    call.waits_for()});
  }
  PrintSection(terminal, "Calls waiting", rows);
}

void PrintNotice(const Terminal& terminal, const api::Notice& notice) {
  terminal.Line({"  ", notice.text()});
  if (!notice.remedy().empty()) terminal.Line({{"    remedy: ", Tone::kFaint}, notice.remedy()});
}

}  // namespace shim::inspect
