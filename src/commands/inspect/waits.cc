#include "commands/inspect/waits.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>

#include "commands/inspect/inventory.h"

namespace shim::inspect {
namespace {

// Tasks of one service that wait in one place for one reason. The first has waited longest.
struct Group {
  const api::Wait* first = nullptr;
  int others = 0;
};

std::vector<Group> GroupsOf(const Waits& waits) {
  std::vector<Group> groups;
  std::map<std::vector<std::string>, size_t> positions;
  for (const api::Wait& wait : waits) {
    const auto [position, is_new] = positions.try_emplace(
        {wait.service(), wait.node(), wait.volume(), wait.text(), wait.engine_says()},
        groups.size());
    if (is_new) {
      groups.push_back({&wait});
    } else {
      ++groups[position->second].others;
    }
  }
  return groups;
}

std::string Sentence(const Group& group, absl::Time now) {
  const api::Wait& wait = *group.first;
  const std::string age = Age(now - admin::TimeOf(wait.since()));
  if (wait.task().empty()) {
    return absl::StrCat("the volume ", wait.volume(), " has waited ", age, ": ", wait.text());
  }
  return absl::StrCat(wait.task(),
                      group.others > 0 ? absl::StrCat(" (and ", group.others, " more)") : "",
                      ", which needs the volume ", wait.volume(), ", has waited ", age,
                      wait.node().empty() ? "" : " on ", wait.node(), ": ", wait.text());
}

}  // namespace

void PrintWaits(const Terminal& terminal, const Waits& waits, absl::Time now) {
  if (waits.empty()) return;
  terminal.Line();
  terminal.Line({{"Waiting", Tone::kWarning}});
  const auto detail = [&terminal](const std::string& label, const std::string& text) {
    if (!text.empty()) terminal.Line({{"    " + label + ": ", Tone::kFaint}, text});
  };
  for (const Group& group : GroupsOf(waits)) {
    const api::Wait& wait = *group.first;
    terminal.Line({"  ", {Sentence(group, now), wait.stuck() ? Tone::kBad : Tone::kPlain}});
    detail("error", wait.error());
    detail("the engine says", wait.engine_says());
    detail("remedy", wait.remedy());
  }
}

std::vector<api::Failure> OtherFailures(const api::Report& report) {
  std::vector<api::Failure> others;
  for (const api::Failure& failure : report.failures()) {
    const auto has_it = [&](const api::Wait& wait) { return wait.error() == failure.error(); };
    if (std::none_of(report.waits().begin(), report.waits().end(), has_it)) {
      others.push_back(failure);
    }
  }
  return others;
}

void ExamineWaits(const api::Report& report, absl::Time now, api::Findings& findings) {
  using admin::Level;
  for (const Group& group : GroupsOf(report.waits())) {
    const api::Wait& wait = *group.first;
    std::string text = Sentence(group, now);
    if (!wait.error().empty()) {
      absl::StrAppend(&text, ": ", wait.error());
    } else if (!wait.engine_says().empty()) {
      absl::StrAppend(&text, " (the engine says: ", wait.engine_says(), ")");
    }
    admin::Add(findings, wait.stuck() ? Level::kProblem : Level::kNote, "waits", text,
               wait.remedy().empty() ? CommandFor("explain", wait.volume()) : wait.remedy());
  }
  // A node that cannot see the tasks has to take a call that keeps failing for a task that waits.
  const bool sees_tasks = report.shims(0).sees_cluster();
  for (const api::Failure& failure : OtherFailures(report)) {
    if (!failure.lasting()) continue;
    const std::string& volume = failure.volume_id().empty() ? failure.name() : failure.volume_id();
    admin::Add(findings, sees_tasks ? Level::kWarning : Level::kProblem, "waits",
               absl::StrCat("a call for the volume ", volume, " has been failing for ",
                            Age(now - admin::TimeOf(failure.since())), ": ", failure.error()),
               "fix what the error names");
  }
}

}  // namespace shim::inspect
