#include "engines/swarm/explain/obstacles.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "core/model/unfinished.h"
#include "engines/swarm/failover/outages.h"
#include "engines/swarm/repairs/placement.h"
#include "engines/swarm/repairs/replace.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Method;

constexpr char kStopWriters[] =
    "stop one of the writers, or keep their service on one node with a constraint";

// What is needed to explain one volume.
struct Scene {
  const ClusterView& view;
  const core::Ledger& ledger;
  const Volume& volume;
  const Occupancy occupancy{view, ledger, volume};
};

// Swarm would only start a task again, so its service is named.
std::string StopUser(const ClusterView& view, const Task& user,
                     const std::string& waiting_service) {
  const std::string service = view.ServiceOf(user);
  const std::string stop = service.empty()              ? "stop " + view.NameOf(user)
                           : service == waiting_service ? "run only one task of " + service
                                                        : "stop " + service;
  return stop + ", or give each task a volume of its own";
}

// A manager's agent can stop reporting. See repairs/reconnect.h.
Obstacle Stopping(const ClusterView& view, const Volume& volume, const Task& user) {
  const std::string node = view.NodeName(user.node_id);
  return {volume.name, "busy",
          "it is kept for " + view.NameOf(user) + " on " + node +
              ", until Swarm hears that this task has stopped",
          "none needed while it stops; if its container is gone and this lasts for two minutes, "
          "restart dockerd on " +
              node};
}

bool IsStopping(const ClusterView& view, const Task& task) {
  const std::vector<const Task*> users = view.UsersBehind(task);
  const bool wanted = users.empty() ? task.wanted : std::ranges::any_of(users, &Task::wanted);
  return !wanted && view.IsUp(task.node_id);
}

Obstacle NodeDown(const Scene& scene, const Node& node) {
  const core::Notice notice = ProspectOf(scene.view, scene.ledger, scene.volume, node).notice;
  return {scene.volume.name, notice.topic, notice.text, notice.remedy};
}

std::optional<Obstacle> Busy(const Scene& scene, const Task& task, const Mount& mount) {
  const auto& [view, ledger, volume, occupancy] = scene;
  const std::optional<Occupancy::Clash> clash = occupancy.InTheWayOf(task, mount.writes);
  if (!clash) return std::nullopt;
  if (const Node* node = view.FindNode(clash->earlier->node_id); node != nullptr && !node->up)
    return NodeDown(scene, *node);
  return InUse(view, volume, task, *clash);
}

// Whatever else is in the way, the task would then wait for that one.
bool HasLastingRival(const Scene& scene, const Task& task, const Mount& mount) {
  const std::optional<Occupancy::Clash> clash = scene.occupancy.InTheWayOf(task, mount.writes);
  return clash && clash->earlier->wanted && clash->earlier->has_started() &&
         !clash->earlier->holder;
}

// The guard keeps it on a node for a user with either kind of mount, whatever Swarm asks.
std::optional<Obstacle> Guarded(const Scene& scene, const std::string& node_id) {
  const auto& [view, ledger, volume, occupancy] = scene;
  const Publication* mark = volume.On(node_id);
  if (mark == nullptr || mark->phase != Phase::kUnmounting) return std::nullopt;
  std::vector<const Task*> users = {view.UserOn(volume.id, node_id)};
  for (const NamedUse& use : view.NamedUsesOf(volume.name)) users.push_back(use.task);
  for (const Task* user : users) {
    if (user == nullptr || user->node_id != node_id || !user->wanted || !user->has_started())
      continue;
    return Obstacle{volume.name, "busy",
                    "Swarm wants it back from node " + view.NodeName(node_id) + ", but " +
                        view.NameOf(*user) + " still uses it there",
                    StopUser(view, *user, "")};
  }
  return std::nullopt;
}

// The shim saves a volume's record before it pauses it.
std::optional<Obstacle> ShimsPause(const Scene& scene) {
  const auto& [view, ledger, volume, occupancy] = scene;
  if (view.SavedOf(volume) == nullptr) return std::nullopt;
  for (const Use& use : view.UsesOf(volume.id)) {
    if (IsStopping(view, *use.task)) return Stopping(view, volume, *use.task);
  }
  if (const std::vector<const Node*> away = AwayNodesOf(view, volume); !away.empty())
    return NodeDown(scene, *away.front());
  const Node* node = occupancy.ForgottenWriter(/*until_unmounted=*/true);
  if (node == nullptr)
    return Obstacle{volume.name, "availability", "the shim is mending its record", "none needed"};
  if (std::optional<Obstacle> kept = Guarded(scene, node->id)) return kept;
  return Obstacle{
      .volume = volume.name,
      .cause = "unmount",
      .text = "it is paused until node " + node->name + " has unmounted it",
      .remedy = "do not make it active; if this lasts, run csi-shim status on " + node->name,
      .record = &volume,
      .methods = {Method::kUnpublish, Method::kUnstage},
      .caller = node->up ? node : nullptr};
}

// The scheduler's reasons not to give out a volume.
std::optional<Obstacle> Withheld(const Scene& scene, const Task& task, const Mount& mount) {
  const auto& [view, ledger, volume, occupancy] = scene;
  if (volume.csi_id.empty()) return NotCreated(view, volume);
  if (view.IsUnfinished(volume.name) && !task.fills) return NotFinished(volume);
  if (volume.availability != Availability::kActive) {
    if (std::optional<Obstacle> pause = ShimsPause(scene)) return pause;
    const std::string word = volume.availability == Availability::kPause ? "pause" : "drain";
    return Obstacle{volume.name, "availability", "its availability is \"" + word + "\"",
                    "docker volume update --availability active " + volume.id};
  }
  if (volume.sharing == Sharing::kReadOnly && mount.writes) {
    return Obstacle{volume.name, "read-only", "its sharing is \"readonly\", and the mount is not",
                    "add readonly to the service's mount"};
  }
  if (std::optional<Obstacle> busy = Busy(scene, task, mount)) return busy;
  if (!absl::StrContains(task.message, "volume")) return std::nullopt;
  if (const Task* user = view.UnattachedUserOf(volume.id)) return Stopping(view, volume, *user);
  if (!kInactive.Has(ledger, volume.id) || view.UsesOf(volume.id).empty()) return std::nullopt;
  const core::Notice notice = WithheldNotice();
  return Obstacle{volume.name, "availability", notice.text, notice.remedy};
}

// How many other volumes wait for an attach or a detach on that node.
int QueuedBeside(const Scene& scene, const std::string& node_id) {
  return static_cast<int>(std::ranges::count_if(scene.view.volumes(), [&](const Volume* other) {
    const Publication* mark = other->On(node_id);
    return other != &scene.volume && mark != nullptr &&
           (mark->phase == Phase::kAttaching || mark->phase == Phase::kDetaching);
  }));
}

// A node that has to let go of the volume first.
std::optional<Obstacle> Leaving(const Scene& scene, const Publication& there) {
  const auto& [view, ledger, volume, occupancy] = scene;
  if (view.IsFenced(volume.id, there.node_id)) return std::nullopt;
  const Node* node = view.FindNode(there.node_id);
  if (node != nullptr && !node->up) return NodeDown(scene, *node);
  const std::string name = view.NodeName(there.node_id);
  if (std::optional<Obstacle> kept = Guarded(scene, there.node_id)) return kept;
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
                  .caller = view.leader(),
                  .queued_beside = QueuedBeside(scene, there.node_id)};
}

// Why the leader's shim does not let that node have the volume.
std::optional<Obstacle> Taken(const Scene& scene, const Node& node) {
  const auto& [view, ledger, volume, occupancy] = scene;
  const std::optional<Objection> objection = occupancy.ObjectionTo(node.id);
  if (!objection || objection->is_about_topology()) return std::nullopt;
  if (objection->kind == Objection::kFenced) {
    return Obstacle{.volume = volume.name,
                    .cause = "unmount",
                    .text = objection->text,
                    .record = &volume,
                    .methods = {Method::kUnpublish, Method::kUnstage},
                    .caller = &node};
  }
  if (objection->kind == Objection::kUnfinished) return NotFinished(volume);
  if (objection->kind == Objection::kFailingOver) {
    const std::vector<const Node*> away = AwayNodesOf(view, volume);
    if (!away.empty()) return NodeDown(scene, *away.front());
    return Obstacle{volume.name, "node-down", objection->text, "none needed"};
  }
  if (objection->rival == nullptr)
    return Obstacle{volume.name, "busy", objection->text, "stop all but one of their services"};
  if (!objection->rival->up) return NodeDown(scene, *objection->rival);
  return Obstacle{volume.name, "busy", objection->text, kStopWriters};
}

// The first step that the volume has not taken on its way to the task's node.
std::optional<Obstacle> NextStep(const Scene& scene, const Node& node) {
  const auto& [view, ledger, volume, occupancy] = scene;
  if (!node.up) return NodeDown(scene, node);
  const Publication* here = volume.On(node.id);
  if (here != nullptr && here->phase == Phase::kInUse && here->declined) {
    return Obstacle{
        volume.name, "busy",
        "a global task on " + node.name +
            " was kept from it, and that node does not mount it until no task there asks for it",
        "stop this volume's services on that node for a moment"};
  }
  if (here != nullptr && here->phase == Phase::kInUse) {
    if (auto taken = Taken(scene, node); taken && here->AwaitsGrant()) return taken;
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
    if (std::optional<Obstacle> leaving = Leaving(scene, there)) return leaving;
  }
  if (here != nullptr && here->phase == Phase::kAttaching) {
    if (std::optional<Obstacle> taken = Taken(scene, node)) return taken;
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
                  .target = &node,
                  .queued_beside = QueuedBeside(scene, node.id)};
}

}  // namespace

Obstacle InUse(const ClusterView& view, const Volume& volume, const Task& task,
               const Occupancy::Clash& clash) {
  const Task& earlier = *clash.earlier;
  if (IsStopping(view, earlier)) return Stopping(view, volume, earlier);
  const std::string node = view.NodeName(earlier.node_id);
  if (earlier.holder) {
    return {volume.name, "busy",
            absl::StrCat("the shim's holder on ", node,
                         " keeps it from tasks that Swarm would start together, as ", clash.limit),
            kStopWriters};
  }
  const std::string who = view.NameOf(earlier) + " on " + node;
  const std::string rival = earlier.has_started()
                                ? "it is in use by " + who
                                : "Swarm has also given it to " + who + ", which has not started";
  Obstacle busy = {volume.name, "busy", rival + ", and " + clash.limit,
                   StopUser(view, earlier, view.ServiceOf(task))};
  if (!task.named.empty()) busy.remedy += "; a reader needs :ro";
  // Only in such an update does Swarm want two tasks for one slot.
  if (earlier.wanted && earlier.service_id == task.service_id && earlier.slot == task.slot &&
      task.container.empty() && (task.slot != 0 || earlier.node_id == task.node_id)) {
    busy.text += "; its update's order is start-first, so the old task waits for the new one";
    busy.remedy =
        "write order: stop-first under update_config in the stack file, or run: docker service "
        "update --detach --force --update-order stop-first " +
        base::Quoted(view.ServiceOf(task));
  }
  return busy;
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
                       view.NodeName(task.node_id), " cannot reach, and ", stays.text),
          stays.remedy + "; or, if every node can reach it after all, set topology to \"ignore\""};
}

Obstacle NotLocated(const ClusterView& view, const Volume& volume, const Task& task) {
  return {.volume = volume.name,
          .cause = "topology",
          .text = "node " + view.NodeName(task.node_id) + " has yet to say whether it can reach it",
          .record = &volume,
          .caller = view.FindNode(task.node_id)};
}

Obstacle NotFinished(const Volume& volume) {
  return {volume.name, "unfinished", core::kUnfinished, core::kUnfinishedRemedy};
}

Obstacle NotCreated(const ClusterView& view, const Volume& volume) {
  return {.volume = volume.name,
          .cause = "create",
          .text = "the plugin has not created it",
          .record = &volume,
          .methods = {Method::kCreate},
          .caller = view.leader()};
}

std::optional<Obstacle> FindObstacle(const ClusterView& view, const core::Ledger& ledger,
                                     const Task& task, const Mount& mount,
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
    const Scene scene = {view, ledger, volume};
    std::optional<Obstacle> step = NextStep(scene, *node);
    if (step && step->cause == "attach" && reach == Reach::kUnknown && view.leads())
      return NotLocated(view, volume, task);
    // Swarm gives a global task its volume without asking who else has it.
    if (!step || (step->cause != "unpublished" && !HasLastingRival(scene, task, mount)))
      return step;
    if (std::optional<Obstacle> busy = Busy(scene, task, mount)) return busy;
    // A reader waits with a writer on its node, as Swarm would start both.
    return Taken(scene, *node).value_or(*step);
  }
  std::optional<Obstacle> first;
  for (const Volume* volume : candidates) {
    std::optional<Obstacle> obstacle = Withheld({view, ledger, *volume}, task, mount);
    if (!obstacle) return std::nullopt;
    if (!volume->ours) obstacle->caller = nullptr;  // Another plugin's shim sees those calls.
    // Of a group, the others are busy with the task's healthy siblings.
    if (!first || obstacle->cause == "node-down") first = std::move(obstacle);
  }
  return first;
}

}  // namespace shim::swarm
