#include "engines/swarm/repairs/unused_marks.h"

#include <algorithm>

namespace shim::swarm {
namespace {

// Long enough for the nudge's task, or a node's change, to reach the scheduler.
constexpr absl::Duration kTimeForPass = absl::Seconds(1);
constexpr absl::Duration kPatience = absl::Seconds(8);

bool IsLeftPublished(const ClusterView& view, const Volume& volume,
                     const Publication& publication) {
  const std::vector<Use>& uses = view.UsesOf(volume.id);
  return publication.phase == Phase::kInUse && view.FindNode(publication.node_id) != nullptr &&
         !view.IsFenced(volume.id, publication.node_id) &&
         std::none_of(uses.begin(), uses.end(),
                      [&](const Use& use) { return use.task->node_id == publication.node_id; });
}

bool IsChosenInVain(const ClusterView& view, const Volume& volume) {
  const auto is_withheld = [&](const Mount& mount) {
    return std::ranges::any_of(*view.cluster.volumes, [&](const Volume& one) {
      return one.availability != Availability::kActive && Selects(mount.source, one);
    });
  };
  return std::ranges::any_of(view.WaitingFor(volume), [&](const Use& use) {
    return use.reserves && std::ranges::any_of(use.task->mounts, is_withheld);
  });
}

void SetPaused(ReconcilePass& pass, const Node& node, bool paused, const std::string& csi_id,
               const std::string& why) {
  pass.Repair((paused ? "pause " : "resume ") + node.id,
              paused ? pass.policy.repairs.wake : core::Mode::kOn, csi_id, {"wake", why},
              Ask([&api = pass.api, node, paused] { return api.PauseNode(node, paused); }));
}

void CleanUp(ReconcilePass& pass) {
  for (const Service& service : *pass.view.cluster.services) {
    if (!service.nudge || !pass.Lasted("nudged " + service.id, kTimeForPass)) continue;
    pass.Repair("unnudge " + service.id, core::Mode::kOn, "",
                {"wake", "removing the service " + service.name + ", which has done its work"},
                Remove(pass.api, Kind::kService, service.id));
  }
  for (const Node& node : *pass.view.cluster.nodes) {
    if (node.paused_by_shim && pass.Lasted("paused " + node.id, kTimeForPass))
      SetPaused(pass, node, false, "", "ending the shim's pause of node " + node.name);
  }
}

// Says why the mark stays, if it does. Gives whether a pass is safe.
bool Explain(ReconcilePass& pass, const Volume& volume, const Node& node, const Task* endangered) {
  const std::string unused = "no task uses it on node " + node.name;
  if (endangered != nullptr) {
    const std::string task = pass.view.NameOf(*endangered);
    pass.Keep(volume.csi_id, {"wake",
                              unused +
                                  ", but the scheduler pass that would free it would also "
                                  "unpublish the volume of the global task " +
                                  task,
                              "wrap that volume's plugin too, or stop " + task});
  } else if (pass.Lasted("futile " + volume.id + " " + node.id, kPatience)) {
    pass.Keep(volume.csi_id, {"wake",
                              unused + ", but Swarm's scheduler still counts one, as it does after "
                                       "a task that mounted the volume twice",
                              "restart dockerd on the leader, which makes it count again"});
  }
  return endangered == nullptr;
}

}  // namespace

const Task* UnreservedUser(const ClusterView& view) {
  for (const Task& task : *view.cluster.tasks) {
    if (task.progress != Progress::kRunning || !view.IsUp(task.node_id)) continue;
    for (const Mount& mount : task.mounts) {
      const Volume* volume = view.FindVolume(mount.volume_id);
      const Publication* there = volume == nullptr ? nullptr : volume->On(task.node_id);
      if (volume != nullptr && (there == nullptr || there->phase != Phase::kInUse)) continue;
      const std::vector<Use>& uses = view.UsesOf(mount.volume_id);
      const bool reserved = std::any_of(uses.begin(), uses.end(), [&](const Use& use) {
        return use.reserves && use.task->node_id == task.node_id;
      });
      if (!reserved) return &task;
    }
  }
  return nullptr;
}

void ReconcileUnusedMarks(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  const core::RepairScheduler& scheduler = pass.state.scheduler;
  CleanUp(pass);
  // One pass frees them all. It goes by the newest, which must not wait out the pauses of another.
  const Volume* newest = nullptr;
  std::string newest_key;
  std::optional<const Task*> endangered;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& mark : volume->publications) {
      const std::string key = "nudge " + volume->id + " " + mark.node_id;
      if (!IsLeftPublished(view, *volume, mark) || !pass.Lasted(key, kSettled)) continue;
      if (!endangered) endangered = UnreservedUser(view);
      const Node& node = *view.FindNode(mark.node_id);
      if (!Explain(pass, *volume, node, *endangered) || node.paused_by_shim) continue;
      if (node.up && node.active && IsChosenInVain(view, *volume) &&
          !pass.Lasted("futile " + volume->id + " " + node.id, core::kLongWait)) {
        SetPaused(pass, node, true, volume->csi_id,
                  "pausing node " + node.name + " for a moment, because Swarm keeps " +
                      volume->name + " there for a task that cannot have it");
      } else if (newest == nullptr ||
                 scheduler.FirstFound(key) > scheduler.FirstFound(newest_key)) {
        newest = volume;
        newest_key = key;
      }
    }
  }
  if (newest == nullptr || std::ranges::any_of(*view.cluster.services, &Service::nudge)) return;
  pass.Repair(newest_key, pass.policy.repairs.wake, newest->csi_id,
              {"wake", "creating a service that cannot be placed, because Swarm keeps " +
                           newest->name + " published for no task until its scheduler runs"},
              Store(pass.api, Nudge()));
}

}  // namespace shim::swarm
