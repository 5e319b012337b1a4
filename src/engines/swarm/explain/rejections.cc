#include "engines/swarm/explain/rejections.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// Longer than the time between two of a service's tasks on that node.
constexpr absl::Duration kRecent = absl::Minutes(2);
// A mount that was merely lost is back well before that.
constexpr absl::Duration kLasting = absl::Seconds(40);

bool LacksOwnMount(const ClusterView& view, const Task& task) {
  return task.state == "rejected" &&
         absl::StrContains(task.message, "bind source path does not exist") &&
         std::ranges::any_of(task.mounts, [&](const Mount& mount) {
           const Volume* volume = view.FindVolume(mount.volume_id);
           return volume != nullptr && volume->ours && absl::StrContains(task.message, volume->id);
         });
}

}  // namespace

void FindUnseenMounts(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  std::set<std::string> nodes;
  for (const Task& task : *view.cluster.tasks) {
    if (pass.ledger.WallClock() - task.created < kRecent && LacksOwnMount(view, task))
      nodes.insert(task.node_id);
  }
  for (const Volume* volume : view.volumes()) {
    for (const Use& use : view.UsesOf(volume->id)) {
      if (use.task->progress == Progress::kRunning) nodes.erase(use.task->node_id);
    }
  }
  const std::string plugin = base::Quoted(view.self.driver);
  for (const std::string& id : nodes) {
    if (!pass.Lasted("unseen mounts " + id, kLasting)) continue;
    const std::string name = view.NodeName(id);
    pass.Keep("", {"mounts",
                   "Docker on " + name +
                       " keeps rejecting tasks, because it does not find their volumes' mounts",
                   absl::StrCat("unless a call fails there, the plugin's mounts no longer reach "
                                "that host; run there: docker plugin disable --force ",
                                plugin, " && docker plugin enable ", plugin),
                   name, /*problem=*/true});
  }
}

}  // namespace shim::swarm
