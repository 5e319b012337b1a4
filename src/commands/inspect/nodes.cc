#include "commands/inspect/nodes.h"

#include <absl/strings/str_join.h>

#include <map>

namespace shim::inspect {
namespace {

std::string SilenceOf(const api::Node& node) {
  const std::string& why = node.unanswered();
  if (why == "down") return "is down";
  if (why == "drained") return "is drained or paused, and cannot be asked";
  if (why == "no-plugin") return "does not run the plugin";
  return why.empty() ? "" : "has not answered";
}

}  // namespace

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

void ExamineAnswers(const api::Report& report, const std::string& driver, api::Findings& findings) {
  using admin::Level;
  std::map<std::string, std::vector<std::string>> by_version;
  const std::string roll_out = "csi-shim wrap " + Quoted(driver) + " --replace --all-nodes";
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
