#include "engines/swarm/repairs/wake.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "core/ports/plugin.h"

namespace shim::swarm {
namespace {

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

}  // namespace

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

}  // namespace shim::swarm
