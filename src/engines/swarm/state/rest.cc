#include "engines/swarm/state/rest.h"

#include <algorithm>

namespace shim::swarm {
namespace {

bool IsSettled(const ClusterView& view, const Volume& volume) {
  const auto is_used = [&](const Publication& there) {
    return there.phase == Phase::kInUse && view.UserOn(volume.id, there.node_id) != nullptr;
  };
  // The end of a job's task makes no event.
  const auto runs = [&](const Use& use) {
    const Service* service = view.FindService(use.task->service_id);
    return use.task->progress == Progress::kRunning && use.task->wanted && service != nullptr &&
           !service->job;
  };
  return !volume.ours ||
         (!volume.csi_id.empty() && volume.availability == Availability::kActive &&
          std::ranges::all_of(volume.publications, is_used) &&
          std::ranges::all_of(view.UsesOf(volume.id), runs) && view.WaitingFor(volume).empty());
}

}  // namespace

bool IsAtRest(const ClusterView& view) {
  const Cluster& cluster = view.cluster;
  const auto is_settled = [&](const Volume& volume) { return IsSettled(view, volume); };
  const auto is_changing = [](const Node& node) {
    return (node.up && !node.ready) || node.paused_by_shim;
  };
  const auto is_passing = [](const Service& service) {
    return service.query || service.nudge || !service.steered_by.empty();
  };
  const auto is_due = [](const VolumeSnapshot& one) {
    return one.removed || one.state == VolumeSnapshot::State::kTaking;
  };
  const auto is_under_way = [&](const core::Failover& one) {
    return one.state < core::Failover::State::kMoved || (!one.over() && view.IsUp(one.node_id));
  };
  const auto grows = [&](const Disk& disk) {
    const std::vector<const Volume*> records = view.RecordsOf(disk.csi_id);
    return disk.disk_due ||
           (disk.file_system_due && !records.empty() && !records.front()->publications.empty());
  };
  // Neither an event nor a call tells that such a task was replaced on another node.
  const auto has_named = [](const Task& task) {
    return task.progress != Progress::kEnded && (!task.named.empty() || task.named_holder);
  };
  return std::ranges::none_of(*cluster.tasks, has_named) &&
         std::ranges::all_of(*cluster.volumes, is_settled) && cluster.saved->empty() &&
         std::ranges::none_of(*cluster.nodes, is_changing) &&
         std::ranges::none_of(*cluster.services, is_passing) &&
         std::ranges::none_of(*cluster.snapshots, is_due) &&
         std::ranges::none_of(*cluster.failovers, is_under_way) &&
         std::ranges::none_of(*cluster.disks, grows);
}

}  // namespace shim::swarm
