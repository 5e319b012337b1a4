#include "engines/swarm/explain/named.h"

#include <absl/strings/match.h>
#include <absl/strings/str_join.h>

#include "core/model/report.h"
#include "engines/swarm/named/holders.h"
#include "engines/swarm/repairs/placement.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// In an update, the volume is busy for a moment.
constexpr absl::Duration kTellAfter = absl::Seconds(10);

Obstacle WithoutRecord(const ClusterView& view, const std::string& name) {
  const auto why = view.named.uncreatable.find(name);
  if (why != view.named.uncreatable.end()) {
    return {name, "no-volume", "it cannot be created: " + why->second,
            "mend that; the shim then creates it by itself"};
  }
  const Node* leader = view.leader();
  return {
      name, "create", "the leader's shim has yet to create it",
      "if this lasts, run csi-shim status on " + (leader == nullptr ? "the leader" : leader->name)};
}

Obstacle Elsewhere(const ClusterView& view, const Volume& volume, const Task& task,
                   const std::string& node_id) {
  const core::Notice stays =
      ReasonNotToMove(view, task)
          .value_or(core::Notice{.text = "the shim tries to move it",
                                 .remedy = "if this lasts, see whether the service's own "
                                           "constraints allow that node"});
  return {volume.name, "topology",
          "it is on node " + view.NodeName(node_id) + " and can be on no other, and " + stays.text,
          stays.remedy};
}

// Of a volume that the plugin has created.
std::optional<Obstacle> Withheld(const ClusterView& view, const core::Ledger& ledger,
                                 const Volume& volume, const NamedUse& use) {
  const Task& task = *use.task;
  if (volume.sharing == Sharing::kReadOnly && use.writes) {
    return Obstacle{volume.name, "read-only", "its sharing is \"readonly\", and the mount is not",
                    "mount it with :ro"};
  }
  if (const auto clash = RivalOf(view, volume, task)) return InUse(view, volume, task, *clash);
  if (const Reach reach = view.ReachOf(volume, task.node_id); reach != Reach::kYes)
    return reach == Reach::kNo ? OutOfReach(view, volume, task) : NotLocated(view, volume, task);
  if (const std::string bound = BoundNode(view, volume, task);
      !bound.empty() && bound != task.node_id)
    return Elsewhere(view, volume, task, bound);
  const NamedHolder holder = HolderFor(volume, use);
  if (Runs(view, holder)) return std::nullopt;
  // Without a holder, as if there were one that waits.
  const Task* own = view.TaskOf(holder);
  const Task pending = {.node_id = task.node_id,
                        .mounts = {{volume.name, volume.id, holder.writer}}};
  const Task& asking = own == nullptr ? pending : *own;
  if (auto found = FindObstacle(view, ledger, asking, asking.mounts.front(), {&volume}))
    return found;
  const Service* service = view.FindHolder(holder);
  if (service == nullptr) return std::nullopt;
  return Obstacle{volume.name, "unpublished", "Swarm has yet to give it to the shim's holder",
                  "docker service ps --no-trunc " + service->name};
}

}  // namespace

std::optional<Obstacle> FindObstacle(const ClusterView& view, const core::Ledger& ledger,
                                     const Task& task, const NamedMount& mount) {
  if (!mount.error.empty()) {
    return Obstacle{mount.name, "no-volume", mount.error,
                    "give the volume a name, with only templates such as {{.Task.Slot}}"};
  }
  if (task.progress == Progress::kWaiting) {
    if (!absl::StrContains(task.message, "missing plugin")) return std::nullopt;
    return Obstacle{mount.name, "no-plugin", "no node that it may run on reports the volume driver",
                    "wrap and enable " + view.self.driver + " there; Swarm notices within 20 s"};
  }
  const Volume* volume = view.VolumeNamed(mount.name);
  if (volume == nullptr) return WithoutRecord(view, mount.name);
  if (volume->block || !volume->ours) {
    return Obstacle{mount.name, "no-volume",
                    "the cluster volume of that name is a block device, or another plugin's",
                    "choose another name"};
  }
  if (volume->csi_id.empty()) return NotCreated(view, *volume);
  if (view.IsUnfinished(mount.name)) return NotFinished(*volume);
  if (view.FindNode(task.node_id) == nullptr) return std::nullopt;
  return Withheld(view, ledger, *volume, {&task, &mount, mount.writes});
}

void TellNodesWhy(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  for (const auto& [name, uses] : view.named_uses()) {
    for (const NamedUse& use : uses) {
      const Task& task = *use.task;
      if (!view.leads() || task.progress != Progress::kAssigned || !view.IsUp(task.node_id))
        continue;
      const std::optional<Obstacle> obstacle = FindObstacle(view, pass.ledger, task, *use.mount);
      if (!obstacle) continue;
      const std::string& cause = obstacle->cause;
      // Swarm replaces a task only once its mount has been answered.
      const bool misplaced = cause == "topology" && obstacle->caller == nullptr;
      // Each change of its words costs a new query.
      const bool lasts =
          cause == "busy" || cause == "read-only" || cause == "no-volume" || cause == "unfinished";
      if (misplaced) {
        pass.requests[task.node_id].refusals[name] = {
            "it cannot come to this node: csi-shim explain " + base::Quoted(name), true};
      } else if (lasts && pass.Lasted("tell " + name + " " + task.node_id, kTellAfter)) {
        pass.requests[task.node_id].refusals.try_emplace(name, obstacle->text);
      }
    }
  }
}

void RemarkOnOptions(const ClusterView& view, core::Report& report) {
  std::set<std::string> said;
  for (const auto& [name, uses] : view.named_uses()) {
    const Volume* volume = view.VolumeNamed(name);
    for (const NamedUse& use : uses) {
      if (volume == nullptr || !use.task->wanted) continue;
      const auto keys = Differences(use.mount->options, *volume, view.SizeOf(*volume));
      const std::string text =
          absl::StrCat("the volume ", name, " exists, so the service ", view.ServiceOf(*use.task),
                       " gets it as it is, without its own ", absl::StrJoin(keys, ", "));
      if (keys.empty() || !said.insert(text).second) continue;
      report.remarks.push_back({{"options", text,
                                 "grow it with csi-shim resize; for any other change, give the "
                                 "service a volume of another name, or put its options back"},
                                /*warning=*/true});
    }
  }
}

}  // namespace shim::swarm
