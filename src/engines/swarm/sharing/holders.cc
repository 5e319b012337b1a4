#include "engines/swarm/sharing/holders.h"

#include <algorithm>

#include "engines/swarm/sharing/occupancy.h"

namespace shim::swarm {
namespace {

// Its next task has had its chance by then, and the task that it serves has not started again yet.
constexpr absl::Duration kRejectedFor = absl::Seconds(3);

std::string KeyOf(const Holder& holder) {
  return holder.volume_id + " " + holder.node_id + (holder.writer ? " writer" : "");
}

// Swarm publishes for a task only if the node has no record of the volume when it is assigned.
std::set<std::string> StrandedNodes(ReconcilePass& pass, const Volume& volume,
                                    const std::set<Holder>& held) {
  std::set<std::string> nodes;
  for (const Use& use : pass.view.UsesOf(volume.id)) {
    const Task& task = *use.task;
    if (task.holder || !use.reserves || !task.wanted || task.progress != Progress::kAssigned) {
      continue;
    }
    if (volume.On(task.node_id) != nullptr) continue;
    if (held.contains({volume.id, task.node_id}) ||
        pass.Lasted("stranded " + volume.id + " " + task.id, kSettled)) {
      nodes.insert(task.node_id);
    }
  }
  return nodes;
}

void PlaceHolder(ReconcilePass& pass, const Volume& volume, const Holder& holder) {
  const Publication* there = volume.On(holder.node_id);
  const Node* node = pass.view.FindNode(holder.node_id);
  if (!pass.view.IsUp(holder.node_id)) return;
  // One list that leaves a task out must not let it in beside another.
  const bool exclusive = volume.sharing == Sharing::kOneWriter || volume.sharing == Sharing::kNone;
  // A writer that runs is in already. Its place has to be taken before a second one is killed, or
  // Swarm starts that one again.
  const auto writes_there = [&](const Use& use) {
    return use.writes && use.task->node_id == holder.node_id &&
           use.task->progress == Progress::kRunning;
  };
  const bool is_in =
      holder.writer && std::ranges::any_of(pass.view.UsesOf(volume.id), writes_there);
  if (exclusive && !is_in && !pass.Lasted("admit " + KeyOf(holder), kSettled)) return;
  if (there != nullptr && (there->phase > Phase::kInUse || there->declined)) {
    // A holder that came now would be stranded too.
    if (!pass.Lasted("leaving " + KeyOf(holder), absl::Seconds(20))) pass.Expect();
    return;
  }
  const std::string task = pass.view.NameOf(*pass.view.UserOn(volume.id, holder.node_id));
  const std::string reason =
      holder.writer ? "taking the one writer's place with a holder on node " + node->name +
                          ", because Swarm does not count global tasks as writers"
                    : "placing a holder on node " + node->name +
                          ", because Swarm does not keep the volume published for " + task;

  pass.Repair("hold " + KeyOf(holder), pass.policy.repairs.holders, volume.csi_id,
              {"holder", reason}, Store(pass.api, NewHolder{holder, volume.name}));
}

// A task that is missing from the list has ended only if Swarm says so when asked.
core::Repair RemoveAfter(Api& api, std::set<std::string> tasks, std::string service) {
  for (const std::string& id : tasks) {
    const absl::StatusOr<Task> task = co_await api.InspectTask(id);
    if (absl::IsNotFound(task.status())) continue;
    if (!task.ok()) co_return task.status();
    if (task->progress != Progress::kEnded) {
      co_return absl::FailedPreconditionError("task " + id + " has not ended");
    }
  }
  co_return co_await core::Change(api.Remove(Kind::kService, service));
}

void Dismiss(ReconcilePass& pass, const Service& service, const Volume* volume) {
  const Holder& holder = *service.holder;
  if (!pass.Lasted("idle " + service.id, kSettled)) return;
  // Every service has a task, so a list without the holder's own is not whole.
  const std::vector<Task>& tasks = *pass.view.cluster.tasks;
  const auto own = [&](const Task& task) { return task.service_id == service.id; };
  if (std::none_of(tasks.begin(), tasks.end(), own)) return;
  if (volume == nullptr && pass.view.UserOn(holder.volume_id, holder.node_id) != nullptr) return;
  std::set<std::string> served = pass.state.served[holder];
  for (const Task& task : tasks) {
    if (task.progress == Progress::kAssigned) served.erase(task.id);
  }
  pass.Repair("dismiss " + service.id, core::Mode::kOn, volume == nullptr ? "" : volume->csi_id,
              {"holder", "removing the holder on node " + pass.NodeName(holder.node_id) +
                             ", because no task needs it any more"},
              RemoveAfter(pass.api, std::move(served), service.id));
}

void Check(ReconcilePass& pass, const Service& service, const Volume& volume) {
  const Holder& holder = *service.holder;
  std::set<std::string>& served = pass.state.served[holder];
  served.clear();
  bool holding = false;
  bool assigned = false;
  bool serves_running = false;
  for (const Use& use : pass.view.UsesOf(volume.id)) {
    const Task& task = *use.task;
    if (task.service_id == service.id && task.wanted) {
      assigned = true;
      holding = holding || task.progress == Progress::kRunning;
    }
    if (task.node_id == holder.node_id && !use.reserves && (use.writes || !holder.writer)) {
      served.insert(task.id);
      serves_running = serves_running || task.progress == Progress::kRunning;
    }
  }
  const bool rejected =
      !holding && std::ranges::any_of(*pass.view.cluster.tasks, [&](const Task& task) {
        return task.service_id == service.id && task.state == "rejected";
      });
  const std::string node = pass.NodeName(holder.node_id);
  const auto replace = [&](const std::string& because) {
    pass.Repair("dismiss " + service.id, pass.policy.repairs.holders, volume.csi_id,
                {"holder", "replacing the holder on node " + node + ", because " + because},
                Remove(pass.api, Kind::kService, service.id));
  };
  const Publication* there = volume.On(holder.node_id);
  if (holding) {
    // The guard would keep the volume for the holder itself, and no task could start with it.
    const bool too_late = there != nullptr && there->phase == Phase::kUnmounting && !serves_running;
    if (too_late && pass.Lasted("late " + service.id, kSettled))
      replace("it came after Swarm had begun to unpublish the volume");
  } else if (rejected && (!serves_running || !assigned) &&
             pass.Lasted("rejected " + service.id, kRejectedFor)) {
    replace("that node keeps rejecting it");
  } else if (assigned && (there == nullptr || there->declined) &&
             pass.Lasted("stranded " + service.id, kSettled)) {
    replace("Swarm did not publish the volume for it");
  } else if (!pass.Lasted("starting " + service.id, absl::Seconds(15))) {
    pass.Expect();
  } else {
    pass.Keep(volume.csi_id,
              {"holder", "the holder on node " + node + " has not started",
               "see why with: docker service ps --no-trunc " + service.name},
              /*stuck=*/false);
  }
}

void Explain(ReconcilePass& pass, const Volume& volume, const std::string& node_id,
             const std::string& objection) {
  const std::string task = pass.view.NameOf(*pass.view.UserOn(volume.id, node_id));
  pass.Keep(volume.csi_id,
            {"holder",
             "no holder is placed for " + task + " on node " + pass.NodeName(node_id) +
                 ", so it cannot start: " + objection,
             "change the service's constraints or its volume; a replicated task gets going again "
             "with: docker service update --force " +
                 task.substr(0, task.rfind('.'))},
            /*stuck=*/false);
}

// An empty one if Swarm counts a user on that node.
Occupancy::HolderPlan PlanIfUncounted(const ClusterView& view, const core::Ledger& ledger,
                                      const Volume& volume, const std::string& node_id) {
  const auto counted_there = [&](const Use& use) {
    return use.reserves && use.task->node_id == node_id;
  };
  if (std::ranges::any_of(view.UsesOf(volume.id), counted_there)) return {};
  return Occupancy(view, ledger, volume).PlanHolders();
}

}  // namespace

bool IsHolderDue(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
                 const std::string& node_id) {
  return std::ranges::count(PlanIfUncounted(view, ledger, volume, node_id).holders, node_id,
                            &Holder::node_id) > 0;
}

bool IsKeptOut(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
               const std::string& node_id) {
  return PlanIfUncounted(view, ledger, volume, node_id).refused.contains(node_id);
}

void ReconcileHolders(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  std::set<Holder> wanted;
  for (const Volume* volume : view.volumes()) {
    const std::set<Holder> has = view.HoldersOf(volume->id);
    const std::set<std::string> stranded = StrandedNodes(pass, *volume, has);
    const std::vector<Use>& uses = view.UsesOf(volume->id);
    const auto counted = [](const Use& use) { return use.reserves; };
    if (stranded.empty() && std::all_of(uses.begin(), uses.end(), counted)) continue;
    const Occupancy::HolderPlan plan = Occupancy(view, pass.ledger, *volume).PlanHolders(stranded);
    for (const auto& [node_id, why] : plan.refused) Explain(pass, *volume, node_id, why);
    for (const Holder& holder : plan.holders) {
      wanted.insert(holder);
      if (!has.contains(holder)) PlaceHolder(pass, *volume, holder);
    }
  }

  for (const Service& service : *view.cluster.services) {
    if (!service.holder) continue;
    const Volume* volume = view.FindVolume(service.holder->volume_id);
    if (wanted.contains(*service.holder)) {
      Check(pass, service, *volume);
    } else {
      Dismiss(pass, service, volume);
    }
  }
  std::erase_if(pass.state.served, [&](const auto& entry) {
    return !view.HoldersOf(entry.first.volume_id).contains(entry.first);
  });
}

}  // namespace shim::swarm
