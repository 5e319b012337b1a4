#include "commands/inspect/sections.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "commands/inspect/inventory.h"
#include "commands/inspect/status.h"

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

std::string Sentence(const api::Volume& volume, const api::SickMount& sick) {
  const std::string users = absl::StrJoin(sick.users(), ", ");
  return absl::StrCat("the volume ", NameOf(volume), " is sick on ", sick.node(),
                      users.empty() ? "" : ", where it is used by ", users, ": ", sick.text());
}

std::string SilenceOf(const api::Node& node) {
  const std::string& why = node.unanswered();
  if (why == "down") return "is down";
  if (why == "drained") return "is drained or paused, and cannot be asked";
  if (why == "no-plugin") return "does not run the plugin";
  return why.empty() ? "" : "has not answered";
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

void PrintSickMounts(const Terminal& terminal, const std::vector<const api::Volume*>& volumes) {
  bool first = true;
  for (const api::Volume* volume : volumes) {
    for (const api::SickMount& sick : volume->sick_mounts()) {
      if (std::exchange(first, false)) {
        terminal.Line();
        terminal.Line({{"Sick mounts", Tone::kBad}});
      }
      PrintNotice(terminal, admin::NoticeOf(sick.cause(), Sentence(*volume, sick), sick.remedy()));
    }
  }
}

void ExamineSickMounts(const api::Report& report, api::Findings& findings) {
  for (const api::Volume& volume : report.volumes()) {
    for (const api::SickMount& sick : volume.sick_mounts())
      Add(findings, admin::Level::kProblem, "sick-mount", Sentence(volume, sick), sick.remedy());
  }
}

void PrintNodes(const Terminal& terminal, const api::Report& report) {
  std::vector<Row> rows;
  for (const api::Node& node : report.nodes()) {
    if (node.shim_version().empty() && node.unanswered().empty()) continue;
    rows.push_back({node.name(), node.topology(),
                    node.unanswered().empty()
                        ? Words(node.shim_version())
                        : Words("the node " + SilenceOf(node), Tone::kWarning)});
  }
  if (rows.size() < 2) return;
  std::ranges::sort(rows, {}, [](const Row& row) { return row.front().text; });
  rows.insert(rows.begin(), {"NODE", "TOPOLOGY", "SHIM"});
  terminal.Line();
  terminal.Table(rows);
}

void ExamineAnswers(const api::Report& report, const std::string& roll_out,
                    api::Findings& findings) {
  using admin::Level;
  std::map<std::string, std::vector<std::string>> by_version;
  for (const api::Node& node : report.nodes()) {
    if (!node.shim_version().empty()) by_version[node.shim_version()].push_back(node.name());
    // A node without the plugin has a finding of its own.
    if (node.unanswered().empty() || node.unanswered() == "no-plugin") continue;
    Add(findings, node.unanswered() == "drained" ? Level::kNote : Level::kWarning, "nodes",
        "node " + node.name() + " " + SilenceOf(node),
        !node.up() ? "bring it back, or remove it"
        : node.unanswered() == "no-answer"
            ? "run csi-shim doctor there; if it has no shim, or one of another version: " + roll_out
            : "run csi-shim doctor on " + node.name());
  }
  for (const auto& [version, nodes] : by_version) {
    const bool alike = by_version.size() == 1;
    Add(findings, alike ? Level::kOk : Level::kNote, "nodes",
        "csi-shim " + version + " runs on " + absl::StrJoin(nodes, ", "),
        alike ? "" : "to give all nodes the version of this command: " + roll_out);
  }
}

}  // namespace shim::inspect
