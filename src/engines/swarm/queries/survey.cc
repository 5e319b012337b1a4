#include "engines/swarm/queries/survey.h"

#include "core/model/report.h"

namespace shim::swarm {
namespace {

// In the words of proto/admin.proto. Empty if it has told all that it knows.
std::string Silence(const Node& node, const absl::StatusOr<const NodeAnswer*>& answer) {
  if (!node.up) return "down";
  if (answer.ok()) return "";
  if (node.csi_id.empty()) return "no-plugin";
  return node.active || node.manager ? "no-answer" : "drained";
}

void AddVolume(const Node& node, const VolumeAnswer& told, core::Report& report) {
  auto row = std::ranges::find_if(
      report.volumes, [&](const core::VolumeReport& one) { return one.volume.id == told.id; });
  // After `docker volume rm --force`, only the node knows of it.
  if (row == report.volumes.end() && told.steps.empty()) return;
  if (row == report.volumes.end()) row = report.volumes.insert(row, {.volume = {.id = told.id}});
  row->steps_elsewhere[node.id] = told.steps;
  for (const core::SickMount& sick : told.sick_mounts)
    row->sick_mounts.emplace_back(sick).node = node.id;
  if (told.usage && (!row->usage || !row->usage->bytes)) {
    row->usage = told.usage;
    row->usage_node = node.id;
  }
  if (told.last_error.empty() || told.last_error_time <= row->last_error_time) return;
  row->last_error = "on " + node.name + ", " + told.last_error;
  row->last_error_time = told.last_error_time;
}

}  // namespace

void AddAnswers(const ClusterView& view, const Queries& queries, core::Report& report) {
  for (core::NodeReport& row : report.nodes) {
    const Node& node = *view.FindNode(row.engine_id);
    const absl::StatusOr<const NodeAnswer*> answer = queries.AnswerOf(node);
    row.unanswered = Silence(node, answer);
    if (!row.unanswered.empty()) continue;
    const NodeAnswer& told = **answer;
    row.shim_version = told.version;
    if (told.topology) row.topology = core::TopologyText({*told.topology});
    if (row.self) continue;
    for (const VolumeAnswer& volume : told.volumes) AddVolume(node, volume, report);
    for (const core::Notice& notice : told.notices) {
      report.notices.push_back({notice.topic, "on " + node.name + ", " + notice.text, notice.remedy,
                                node.name, notice.problem});
    }
  }
}

}  // namespace shim::swarm
