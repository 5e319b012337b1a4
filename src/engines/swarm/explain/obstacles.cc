#include "engines/swarm/explain/obstacles.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "engines/swarm/repairs/placement.h"
#include "engines/swarm/sharing/writers.h"

namespace shim::swarm {
namespace {

using core::Method;

std::string NodeName(const ClusterView& view, const std::string& id) {
  const Node* node = view.FindNode(id);
  return node == nullptr ? id : node->name;
}

// Why the volume's access mode keeps the task out while `other` has it. Empty if it does not.
std::string Conflict(const Volume& volume, const Task& task, const Mount& mount, const Use& other) {
  if (volume.sharing == Sharing::kNone) return "its sharing \"none\" allows only one task";
  if (volume.sharing == Sharing::kOneWriter && mount.writes && other.writes) {
    return "its sharing \"onewriter\" allows only one writer";
  }
  // A task without a node could join the other, unless the scheduler says that it cannot.
  const bool elsewhere = task.node_id.empty() ? absl::StrContains(task.message, "volume")
                                              : task.node_id != other.task->node_id;
  return volume.single_node && elsewhere ? "its scope \"single\" allows only one node" : "";
}

std::optional<Obstacle> Busy(const ClusterView& view, const Volume& volume, const Task& task,
                             const Mount& mount) {
  std::optional<Obstacle> busy;
  for (const Use& other : view.UsesOf(volume.id)) {
    const std::string conflict = Conflict(volume, task, mount, other);
    if (other.task == &task || conflict.empty()) continue;
    const std::string user = view.NameOf(*other.task);
    busy = {volume.name, "busy",
            absl::StrCat("it is in use by ", user, " on ", NodeName(view, other.task->node_id),
                         ", and ", conflict),
            "stop " + user + ", or give each task a volume of its own"};
    if (!other.task->holder) break;  // A holder only stands for a user's task.
  }
  return busy;
}

Obstacle NodeDown(const Volume& volume, const Node& node) {
  return {volume.name, "node-down", "node " + node.name + " has it and is down",
          "bring that node back; or, once it is off for good: docker node rm --force " + node.id};
}

// The shim pauses a volume while a node that is down may write to it, and saves its record first.
const Node* ReasonForPause(const ClusterView& view, const Volume& volume) {
  const std::vector<Saved>& saved = *view.cluster.saved;
  if (std::ranges::find(saved, volume.id, &Saved::volume_id) == saved.end()) return nullptr;
  for (const Publication& there : volume.publications) {
    const Node* node = view.FindNode(there.node_id);
    if (node != nullptr && !node->up) return node;
  }
  return nullptr;
}

// The scheduler's reasons not to give out a volume.
std::optional<Obstacle> Withheld(const ClusterView& view, const Volume& volume, const Task& task,
                                 const Mount& mount) {
  if (volume.csi_id.empty()) return NotCreated(view, volume);
  if (volume.availability != Availability::kActive) {
    if (const Node* node = ReasonForPause(view, volume)) return NodeDown(volume, *node);
    const std::string word = volume.availability == Availability::kPause ? "pause" : "drain";
    return Obstacle{volume.name, "availability", "its availability is \"" + word + "\"",
                    "docker volume update --availability active " + volume.id};
  }
  if (volume.sharing == Sharing::kReadOnly && mount.writes) {
    return Obstacle{volume.name, "read-only", "its sharing is \"readonly\", and the mount is not",
                    "add readonly to the service's mount"};
  }
  return Busy(view, volume, task, mount);
}

// A node that has to let go of the volume first.
std::optional<Obstacle> Leaving(const ClusterView& view, const Volume& volume,
                                const Publication& there) {
  const Node* node = view.FindNode(there.node_id);
  if (node != nullptr && !node->up) return NodeDown(volume, *node);
  const std::string name = NodeName(view, there.node_id);
  if (node != nullptr && there.phase == Phase::kUnmounting) {
    return Obstacle{.volume = volume.name,
                    .cause = "unmount",
                    .text = "node " + name + " has not unmounted it",
                    .record = &volume,
                    .methods = {Method::kUnpublish, Method::kUnstage},
                    .caller = node};
  }
  if (there.phase != Phase::kDetaching) return std::nullopt;
  return Obstacle{.volume = volume.name,
                  .cause = "detach",
                  .text = "it is not yet detached from node " + name,
                  .record = &volume,
                  .methods = {Method::kDetach},
                  .caller = view.leader()};
}

Obstacle OutOfReach(const ClusterView& view, const Volume& volume, const Task& task) {
  const core::Notice stays =
      ReasonNotToMove(view, task)
          .value_or(core::Notice{
              .text = "the shim tries to move it",
              .remedy =
                  "if this lasts, see whether the service's own constraints allow a node there"});
  return {volume.name, "topology",
          absl::StrCat("it lies in ", core::TopologyText(volume.topology), ", which node ",
                       NodeName(view, task.node_id), " cannot reach, and ", stays.text),
          stays.remedy + "; or, if every node can reach it after all, set topology to \"ignore\""};
}

// Why the leader's shim does not let that node have the volume.
std::optional<Obstacle> Taken(const ClusterView& view, const Volume& volume, const Node& node) {
  if (IsCrowded(view, volume, node.id)) {
    return Obstacle{volume.name, "busy",
                    "its sharing allows only one of the tasks on " + node.name +
                        ", and Swarm would start them all",
                    "stop all but one of their services"};
  }
  const Node* rival = Rival(nullptr, view, volume, node.id);
  if (rival == nullptr) return std::nullopt;
  if (!rival->up) return NodeDown(volume, *rival);
  const std::string text =
      volume.single_node
          ? "its scope \"single\" allows only one node, and " + rival->name + " has it"
          : "it allows one writer, node " + rival->name + " may be writing to it, and a task on " +
                node.name + " would be a second";
  return Obstacle{volume.name, "busy", text,
                  "stop one of the writers, or keep their service on one node with a constraint"};
}

// The first step that the volume has not taken on its way to the task's node.
std::optional<Obstacle> NextStep(const ClusterView& view, const Volume& volume, const Node& node) {
  if (!node.up) return NodeDown(volume, node);
  const Publication* here = volume.On(node.id);
  if (here != nullptr && here->phase == Phase::kInUse && here->declined) {
    return Obstacle{
        volume.name, "busy",
        "a global task on " + node.name +
            " was kept from it, and that node does not mount it until no task there asks for it",
        "stop this volume's services on that node for a moment"};
  }
  if (here != nullptr && here->phase == Phase::kInUse) {
    if (auto taken = Taken(view, volume, node); taken && volume.NeedsPermit(*here)) return taken;
    return Obstacle{.volume = volume.name,
                    .cause = "mount",
                    .text = "node " + node.name + " has yet to mount it and prepare the task",
                    .record = &volume,
                    .methods = {Method::kStage, Method::kPublish},
                    .caller = &node};
  }
  if (node.csi_id.empty()) {
    return Obstacle{volume.name, "no-plugin", "node " + node.name + " does not report the plugin",
                    "install and enable " + view.self.driver +
                        " there, or keep the service away with a constraint"};
  }
  for (const Publication& there : volume.publications) {
    if (&there != here && !volume.single_node) continue;
    if (std::optional<Obstacle> leaving = Leaving(view, volume, there)) return leaving;
  }
  if (here != nullptr && here->phase == Phase::kAttaching) {
    if (std::optional<Obstacle> taken = Taken(view, volume, node)) return taken;
  }
  if (here == nullptr) {
    return Obstacle{volume.name, "unpublished",
                    "Swarm has not asked for it to be attached to node " + node.name};
  }
  return Obstacle{.volume = volume.name,
                  .cause = "attach",
                  .text = "it is not yet attached to node " + node.name,
                  .record = &volume,
                  .methods = {Method::kAttach},
                  .caller = view.leader(),
                  .target = &node};
}

}  // namespace

Obstacle NotCreated(const ClusterView& view, const Volume& volume) {
  return {.volume = volume.name,
          .cause = "create",
          .text = "the plugin has not created it",
          .record = &volume,
          .methods = {Method::kCreate},
          .caller = view.leader()};
}

std::optional<Obstacle> FindObstacle(const ClusterView& view, const Task& task, const Mount& mount,
                                     const std::vector<const Volume*>& candidates) {
  if (candidates.empty()) {
    return Obstacle{
        mount.source, "no-volume", "no cluster volume has that name or group",
        "create the volume, or correct the service's mount: docker volume ls --cluster"};
  }
  if (!mount.volume_id.empty()) {
    const Volume& volume = *candidates.front();
    const Node* node = view.FindNode(task.node_id);
    if (!volume.ours || node == nullptr) return std::nullopt;
    const Reach reach = view.ReachOf(volume, node->id);
    if (reach == Reach::kNo) return OutOfReach(view, volume, task);
    std::optional<Obstacle> step = NextStep(view, volume, *node);
    if (step && step->cause == "attach" && reach == Reach::kUnknown && view.leads()) {
      return Obstacle{.volume = volume.name,
                      .cause = "topology",
                      .text = "node " + node->name + " has yet to say whether it can reach it",
                      .record = &volume,
                      .caller = node};
    }
    // Swarm gives a global task its volume without asking who else has it.
    if (!step || step->cause != "unpublished") return step;
    return Busy(view, volume, task, mount).value_or(*step);
  }
  std::optional<Obstacle> first;
  for (const Volume* volume : candidates) {
    std::optional<Obstacle> obstacle = Withheld(view, *volume, task, mount);
    if (!obstacle) return std::nullopt;
    if (!volume->ours) obstacle->caller = nullptr;  // Another plugin's shim sees those calls.
    if (!first) first = std::move(obstacle);
  }
  return first;
}

}  // namespace shim::swarm
