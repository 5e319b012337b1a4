#include "engines/swarm/repairs/wake.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/ports/plugin.h"

namespace shim::swarm {
namespace {

// Long enough for the nudge's task to reach the scheduler.
constexpr absl::Duration kNudgeLife = absl::Seconds(1);
constexpr absl::Duration kNudgePatience = absl::Seconds(8);

core::Repair WakeLeader(core::Plugin& plugin, Api& api, ReconcilerState& state) {
  const absl::StatusOr<core::PluginFacts> facts = co_await plugin.Facts();
  if (!facts.ok()) co_return facts.status();
  if (facts->controller) {
    state.sentinel_created = true;
    const absl::Status created = co_await api.Store(Sentinel());
    if (created.ok()) co_return core::Outcome::kChanged;
    // A sentinel that is listed may then be an earlier one, which says nothing about this leader.
    state.sentinel_created = state.sentinel_unseen = false;
    co_return created;
  }
  state.connected = absl::InfiniteFuture();
  co_return core::Outcome::kUnchanged;
}

bool IsLeftPublished(const ClusterView& view, const Volume& volume,
                     const Publication& publication) {
  const std::vector<Use>& uses = view.UsesOf(volume.id);
  return publication.phase == Phase::kInUse && view.FindNode(publication.node_id) != nullptr &&
         std::none_of(uses.begin(), uses.end(),
                      [&](const Use& use) { return use.task->node_id == publication.node_id; });
}

}  // namespace

const Task* UnreservedUser(const ClusterView& view) {
  for (const Task& task : *view.cluster.tasks) {
    if (task.progress != Progress::kRunning) continue;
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

void ReconcileSentinel(ReconcilePass& pass) {
  Api& api = pass.api;
  bool listed = false;
  for (const Volume& volume : *pass.view.cluster.volumes) {
    if (!volume.ours || !IsSentinel(volume.name)) continue;
    listed = true;
    if (volume.csi_id.empty() && !pass.Lasted("sentinel " + volume.id, absl::Seconds(20))) {
      pass.Expect();
      continue;
    }
    if (!volume.csi_id.empty() && pass.state.sentinel_created) pass.state.sentinel_unseen = true;
    pass.Repair("unwake " + volume.id, core::Mode::kOn, "",
                {"wake", "removing the volume " + volume.name + ", which has done its work"},
                Remove(api, Kind::kVolume, volume.id));
  }
  if (!pass.view.leads()) pass.state.sentinel_created = pass.state.sentinel_unseen = false;
  if (pass.state.sentinel_unseen) {
    return pass.Keep(
        "",
        {"plugin",
         "Swarm does not call the plugin: it skips attaches, and makes up the IDs of new volumes",
         "restart dockerd on this node, and create again any volume whose ID is its name", "",
         /*problem=*/true});
  }
  // The first volume's create connects Swarm anyway.
  if (listed || pass.state.connected || pass.view.volumes().empty()) return;
  if (!pass.view.leads()) return;
  pass.Repair("wake", pass.policy.repairs.wake, "",
              {"wake",
               "creating a volume that the shim answers for itself, because a new leader skips "
               "attaches and detaches until a create makes it connect to the plugin"},
              WakeLeader(pass.services.plugin, api, pass.state));
}

void ReconcileGroups(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  for (const Task& task : *view.cluster.tasks) {
    // With a message, the scheduler has found a reason of its own.
    if (task.progress != Progress::kWaiting || !task.wanted ||
        absl::StrContains(task.message, "no suitable node"))
      continue;
    for (const Mount& mount : task.mounts) {
      if (!mount.source.starts_with("group:")) continue;
      const auto member = std::ranges::find(view.volumes(), mount.source.substr(6), &Volume::group);
      if (member == view.volumes().end() || !pass.Lasted("group " + task.id, kSettled)) continue;
      pass.Repair("group " + task.id, pass.policy.repairs.wake, (*member)->csi_id,
                  {"wake", "updating the volume without changing it, so that the scheduler tries " +
                               view.NameOf(task) + " again"},
                  core::Change(TouchVolume(pass.api, (*member)->id)));
    }
  }
}

void ReconcileNudge(ReconcilePass& pass) {
  Api& api = pass.api;
  const ClusterView& view = pass.view;
  for (const Service& service : *view.cluster.services) {
    if (!service.nudge || !pass.Lasted("nudged " + service.id, kNudgeLife)) continue;
    pass.Repair("unnudge " + service.id, core::Mode::kOn, "",
                {"wake", "removing the service " + service.name + ", which has done its work"},
                Remove(api, Kind::kService, service.id));
  }

  // One pass frees them all. It goes by the newest, which must not wait out the pauses of another.
  const Volume* newest = nullptr;
  std::string newest_key;
  std::optional<const Task*> endangered;
  for (const Volume* volume : view.volumes()) {
    for (const Publication& publication : volume->publications) {
      if (!IsLeftPublished(view, *volume, publication)) continue;
      const std::string key = "nudge " + volume->id + " " + publication.node_id;
      if (!pass.Lasted(key, kSettled)) continue;
      if (!endangered) endangered = UnreservedUser(view);
      if (*endangered == nullptr && pass.Lasted("futile " + key, kNudgePatience)) {
        pass.Keep(volume->csi_id,
                  {"wake",
                   "no task uses it on node " + pass.NodeName(publication.node_id) +
                       ", but Swarm's scheduler still counts one, as it does after a task that "
                       "mounted the volume twice",
                   "restart dockerd on the leader, which makes it count again"});
      }
      if (*endangered != nullptr) {
        const std::string task = view.NameOf(**endangered);
        pass.Keep(volume->csi_id,
                  {"wake",
                   "no task uses it on node " + pass.NodeName(publication.node_id) +
                       ", but the scheduler pass that would free it would also unpublish the "
                       "volume of the global task " +
                       task,
                   "wrap that volume's plugin too, or stop " + task});
      } else if (const core::RepairScheduler& scheduler = pass.state.scheduler;
                 newest == nullptr ||
                 scheduler.FirstFound(key) > scheduler.FirstFound(newest_key)) {
        newest = volume;
        newest_key = key;
      }
    }
  }
  if (newest == nullptr || std::ranges::any_of(*view.cluster.services, &Service::nudge)) return;
  pass.Repair(newest_key, pass.policy.repairs.wake, newest->csi_id,
              {"wake",
               "creating a service that cannot be placed, because Swarm "
               "keeps " +
                   newest->name + " published for no task until its scheduler runs"},
              Store(api, Nudge()));
}

}  // namespace shim::swarm
