#include "engines/swarm/named/holders.h"

namespace shim::swarm {
namespace {

// Shortly before the node gives up on a mount.
constexpr absl::Duration kLateAfter = absl::Seconds(18);
// Swarm's own retries bring a task to every node within this time.
constexpr absl::Duration kKeptForLateTask = absl::Minutes(2);
// Longer than Swarm's usual restart delay, and shorter than a move's constraints last.
constexpr absl::Duration kWithoutTask = absl::Seconds(8);

std::string KeyOf(const NamedHolder& holder) {
  return holder.volume + " " + holder.node_id + (holder.writer ? " writer" : "");
}

bool TakesTasks(const ClusterView& view, const std::string& node_id) {
  const Node* node = view.FindNode(node_id);
  return node != nullptr && node->up && node->active;
}

bool IsUsable(const Volume* volume) {
  return volume != nullptr && volume->ours && !volume->csi_id.empty() && !volume->block;
}

bool Writes(const Task& task, const std::string& name) {
  return std::ranges::any_of(
      task.named, [&](const NamedMount& mount) { return mount.name == name && mount.writes; });
}

// Of either kind, that run and are to go on.
std::vector<Use> OtherUsers(const ClusterView& view, const Volume& volume, const Task& task) {
  std::vector<Use> users = view.UsesOf(volume.id);
  // The task's node sees only that Docker lets such a user write, whatever its mount says.
  for (Use& use : users)
    use.writes |= use.task->node_id == task.node_id && volume.sharing != Sharing::kReadOnly;
  for (const NamedUse& use : view.NamedUsesOf(volume.name)) users.push_back({use.task, use.writes});
  std::erase_if(users, [&](const Use& use) {
    const Task& other = *use.task;
    return &other == &task || other.holder || other.named_holder || !other.wanted ||
           other.progress != Progress::kRunning;
  });
  return users;
}

// Docker gives up on a mount after 30 s, and Swarm starts the next task on the emptiest node, which
// is seldom the one with the holder. If the volume followed, a slow attach would never end.
void NoteLate(ReconcilePass& pass, const NamedHolder& holder, const Task& task) {
  const Task* own = pass.view.TaskOf(holder);
  if (task.progress == Progress::kAssigned && pass.Lasted("late " + task.id, kLateAfter) &&
      own != nullptr && own->progress == Progress::kAssigned) {
    pass.state.named.late[holder] = {task.service_id, task.slot};
  }
}

bool IsStillAwaited(ReconcilePass& pass, const NamedHolder& holder, const LateReplica& replica) {
  const ClusterView& view = pass.view;
  const Volume* volume = view.VolumeNamed(holder.volume);
  if (!IsUsable(volume) || !TakesTasks(view, holder.node_id)) return false;
  bool has_task = false;
  for (const NamedUse& use : view.NamedUsesOf(holder.volume)) {
    if (!replica.Is(*use.task) || !use.task->wanted) continue;
    if (use.task->progress == Progress::kRunning) return false;
    has_task = true;
  }
  const core::Request attach = {.method = core::Method::kAttach,
                                .volume_id = volume->csi_id,
                                .node_id = view.FindNode(holder.node_id)->csi_id};
  const auto* failure = pass.history.FailureOf(attach);
  const Publication* mark = volume->On(holder.node_id);
  const bool attaching = mark != nullptr && mark->phase == Phase::kAttaching;
  const std::string key = KeyOf(holder);
  return (has_task || !pass.Lasted("no task " + key, kWithoutTask)) &&
         (failure == nullptr || !failure->call.lasting) &&
         (attaching || !pass.Lasted("arrived " + key, kKeptForLateTask));
}

// Those of one volume.
class Holders {
 public:
  Holders(ReconcilePass& pass, const Volume& volume) : pass_(pass), volume_(volume) {}

  // Adds the ones that are to stay.
  void Reconcile(std::set<NamedHolder>& kept) const {
    for (const NamedUse& use : uses_) {
      const Task& task = *use.task;
      const NamedHolder holder = HolderFor(volume_, use);
      if (task.wanted && MayHaveIt(use) && !IsTooLate(holder)) {
        kept.insert(holder);
        NoteLate(pass_, holder, task);
        Place(holder, task);
      }
      if (task.has_started()) KeepWhatServes(holder, kept);
      if (task.progress == Progress::kAssigned && task.wanted) AdmitIfWriter(holder, task);
      if (task.has_started() && !use.writes) StopIfDrained(task);
    }
  }

 private:
  bool MayHaveIt(const NamedUse& use) const {
    return view_.IsUp(use.task->node_id) &&
           (use.task->progress == Progress::kRunning ||
            (!view_.IsUnfinished(volume_.name) &&
             ReachOf(view_, volume_, *use.task, use.task->node_id) == Reach::kYes &&
             (!use.writes || volume_.sharing != Sharing::kReadOnly)));
  }

  // Swarm never publishes for a task that comes while its node lets go, and dockerd spins.
  bool IsTooLate(const NamedHolder& holder) const {
    const Publication* mark = volume_.On(holder.node_id);
    const auto runs_there = [&](const NamedUse& use) {
      return use.task->node_id == holder.node_id && use.task->progress == Progress::kRunning;
    };
    // A holder would keep a declined mark, under which the node never mounts.
    if (mark != nullptr && mark->declined && mark->phase == Phase::kInUse) return true;
    if (mark == nullptr || mark->phase <= Phase::kInUse || Runs(view_, holder)) return false;
    if (std::ranges::any_of(uses_, runs_there)) return true;
    pass_.Expect();
    return view_.FindHolder(holder) == nullptr;
  }

  void Place(const NamedHolder& holder, const Task& task) const {
    if (view_.FindHolder(holder) != nullptr || !TakesTasks(view_, holder.node_id)) return;
    pass_.Repair("lend " + KeyOf(holder), core::Mode::kOn, volume_.csi_id,
                 {"holder", "placing a holder on node " + pass_.NodeName(holder.node_id) + ", as " +
                                view_.NameOf(task) + " has the named volume " + volume_.name},
                 Store(pass_.api, holder));
  }

  // A holder is never taken from under a container. A claim may turn from a writer into a reader,
  // and then the other one serves until its own runs.
  void KeepWhatServes(NamedHolder holder, std::set<NamedHolder>& kept) const {
    const auto has_it = [&](const Use& use) {
      const Service* service = view_.FindHolder(holder);
      return service != nullptr && use.task->service_id == service->id && use.task->has_started();
    };
    if (std::ranges::none_of(view_.UsesOf(volume_.id), has_it)) {
      if (holder.writer) return;
      holder.writer = true;
    }
    if (std::ranges::any_of(view_.UsesOf(volume_.id), has_it)) kept.insert(holder);
  }

  void AdmitIfWriter(const NamedHolder& holder, const Task& task) const {
    // A task also reads "starting" while it waits for its mount.
    const auto may_write = [&](const NamedUse& other) {
      return other.writes && other.task->node_id != task.node_id && other.task->has_started() &&
             (other.task->progress == Progress::kRunning || !other.task->wanted ||
              pass_.state.writers.contains(other.task->id));
    };
    if (!holder.writer || !NeedsWritersName(volume_.sharing, volume_.single_node) ||
        !Runs(view_, holder) || std::ranges::any_of(uses_, may_write) ||
        // One list that leaves the other writer out must not let this one in.
        !pass_.Lasted("writer " + volume_.id + " " + task.id, kSettled)) {
      return;
    }
    pass_.state.writers.insert(task.id);
    if (view_.leads()) pass_.requests[task.node_id].writers.insert(task.id);
  }

  // A failover's drain has to stop the readers, and Swarm stops only their holders.
  void StopIfDrained(const Task& task) const {
    if (volume_.availability == Availability::kDrain && view_.HasFencedUser(volume_) &&
        volume_.On(task.node_id) != nullptr && view_.IsUp(task.node_id) && view_.leads()) {
      pass_.requests[task.node_id].tasks_to_stop.insert(task.id);
    }
  }

  ReconcilePass& pass_;
  const ClusterView& view_ = pass_.view;
  const Volume& volume_;
  const std::vector<NamedUse>& uses_ = view_.NamedUsesOf(volume_.name);
};

// If a list has left a task out, the guard still keeps the volume for its container.
void Dismiss(ReconcilePass& pass, const Service& service) {
  const NamedHolder& holder = *service.named_holder;
  const Volume* volume = pass.view.VolumeNamed(holder.volume);
  const bool unlisted = !IsUsable(volume) && !pass.view.NamedUsesOf(holder.volume).empty();
  if (!pass.Lasted("idle " + service.id, unlisted ? core::kLongWait : kSettled)) return;
  pass.Repair("dismiss " + service.id, core::Mode::kOn, volume == nullptr ? "" : volume->csi_id,
              {"holder", "removing the holder on node " + pass.NodeName(holder.node_id) +
                             ", because no task needs it any more"},
              Remove(pass.api, Kind::kService, service.id));
}

}  // namespace

NamedHolder HolderFor(const Volume& volume, const NamedUse& use) {
  const bool writer =
      volume.sharing == Sharing::kOneWriter ? use.writes : volume.sharing != Sharing::kReadOnly;
  return {volume.name, use.task->node_id, writer, volume.sharing, volume.single_node};
}

bool Runs(const ClusterView& view, const NamedHolder& holder) {
  const Task* task = view.TaskOf(holder);
  return task != nullptr && task->progress == Progress::kRunning;
}

std::optional<Occupancy::Clash> RivalOf(const ClusterView& view, const Volume& volume,
                                        const Task& task) {
  const Demand own = Demand::Of(Writes(task, volume.name));
  for (const Use& other : OtherUsers(view, volume, task)) {
    const std::string limit = LimitOn(volume, own, Demand::Of(other.writes), false);
    if (!limit.empty()) return Occupancy::Clash{&task, other.task, limit};
  }
  return std::nullopt;
}

std::string BoundNode(const ClusterView& view, const Volume& volume, const Task& task) {
  const Demand own = Demand::Of(Writes(task, volume.name));
  for (const auto& [holder, replica] : view.named.late) {
    if (holder.volume == volume.name && replica.Is(task) &&
        !LimitOn(volume, own, own, true).empty())
      return holder.node_id;
  }
  if (!volume.single_node || RivalOf(view, volume, task)) return "";
  const std::vector<Use> others = OtherUsers(view, volume, task);
  return others.empty() ? "" : others.front().task->node_id;
}

Reach ReachOf(const ClusterView& view, const Volume& volume, const Task& task,
              const std::string& node_id) {
  const std::string bound = BoundNode(view, volume, task);
  return bound.empty() || bound == node_id ? view.ReachOf(volume, node_id) : Reach::kNo;
}

void ReconcileNamedHolders(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  std::map<NamedHolder, LateReplica>& late = pass.state.named.late;
  std::erase_if(late,
                [&](const auto& one) { return !IsStillAwaited(pass, one.first, one.second); });
  std::erase_if(pass.state.writers, [&](const std::string& id) {
    return std::ranges::count(*view.cluster.tasks, id, &Task::id) == 0 &&
           pass.Lasted("no writer " + id, kSettled);
  });
  std::set<NamedHolder> kept;
  for (const auto& [name, uses] : view.named_uses()) {
    if (const Volume* volume = view.VolumeNamed(name); IsUsable(volume))
      Holders(pass, *volume).Reconcile(kept);
  }
  for (const Service& service : *view.cluster.services) {
    if (!service.named_holder) continue;
    const NamedHolder& holder = *service.named_holder;
    if (!kept.contains(holder) && !late.contains(holder)) Dismiss(pass, service);
  }
}

}  // namespace shim::swarm
