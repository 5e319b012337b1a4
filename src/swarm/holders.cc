#include "swarm/holders.h"

#include <algorithm>

#include "swarm/admission.h"

namespace shim::swarm {
namespace {

std::string KeyOf(const Holder& holder) {
  return holder.volume_id + " " + holder.node_id + (holder.writer ? " writer" : "");
}

// Swarm publishes for a task only if the node has no record of the volume when it is assigned.
std::set<std::string> StrandedNodes(Round& round, const Volume& volume,
                                    const std::set<Holder>& held) {
  std::set<std::string> nodes;
  for (const Use& use : round.survey.UsesOf(volume.id)) {
    const Task& task = *use.task;
    if (task.holder || !use.reserves || !task.wanted || task.progress != Progress::kAssigned) {
      continue;
    }
    if (volume.On(task.node_id) != nullptr) continue;
    if (held.contains({volume.id, task.node_id}) ||
        round.Lasted("stranded " + volume.id + " " + task.id, kSettled)) {
      nodes.insert(task.node_id);
    }
  }
  return nodes;
}

void PlaceHolder(Round& round, const Volume& volume, const Holder& holder) {
  const Publication* there = volume.On(holder.node_id);
  const Node* node = round.survey.FindNode(holder.node_id);
  if (node == nullptr || !node->up) return;
  // One list that leaves a task out must not let it in beside another.
  const bool exclusive = volume.sharing == Sharing::kOneWriter || volume.sharing == Sharing::kNone;
  if (exclusive && !round.Lasted("admit " + KeyOf(holder), kSettled)) return;
  if (there != nullptr && there->phase > Phase::kInUse) {
    // A holder that came now would be stranded too.
    if (!round.Lasted("leaving " + KeyOf(holder), absl::Seconds(20))) round.Expect();
    return;
  }
  const std::string task = round.survey.NameOf(*round.survey.UserOn(volume.id, holder.node_id));
  const std::string reason =
      holder.writer ? "taking the one writer's place with a holder on node " + node->name +
                          ", because Swarm does not count global tasks as writers"
                    : "placing a holder on node " + node->name +
                          ", because Swarm does not keep the volume published for " + task;
  round.memory.network_may_exist = true;
  round.Repair("hold " + KeyOf(holder), round.steward.policy.repairs.holders, volume.csi_id,
               {"holder", reason}, Ask([&api = round.api, holder, name = volume.name] {
                 return api.CreateHolder(holder, name);
               }));
}

// A task that is missing from the list has ended only if Swarm says so when asked.
flow::Task<absl::Status> RemoveAfter(Api& api, std::set<std::string> tasks, std::string service) {
  for (const std::string& id : tasks) {
    const absl::StatusOr<Task> task = co_await api.InspectTask(id);
    if (absl::IsNotFound(task.status())) continue;
    if (!task.ok()) co_return task.status();
    if (task->progress != Progress::kEnded) {
      co_return absl::FailedPreconditionError("task " + id + " has not ended");
    }
  }
  co_return co_await api.RemoveService(service);
}

flow::Task<absl::Status> RemoveNetwork(Api& api, Memory& memory) {
  const absl::Status status = co_await api.RemoveHolderNetwork();
  memory.network_may_exist = !status.ok() && !absl::IsNotFound(status);
  co_return absl::IsNotFound(status) ? absl::CancelledError("") : status;
}

void Dismiss(Round& round, const Service& service, const Volume* volume) {
  const Holder& holder = *service.holder;
  if (!round.Lasted("idle " + service.id, kSettled)) return;
  // Every service has a task, so a list without the holder's own is not whole.
  const std::vector<Task>& tasks = *round.survey.cluster.tasks;
  const auto own = [&](const Task& task) { return task.service_id == service.id; };
  if (std::none_of(tasks.begin(), tasks.end(), own)) return;
  if (volume == nullptr && round.survey.UserOn(holder.volume_id, holder.node_id) != nullptr) return;
  round.Repair("dismiss " + service.id, core::Mode::kOn, volume == nullptr ? "" : volume->csi_id,
               {"holder", "removing the holder on node " + round.NodeName(holder.node_id) +
                              ", because no task needs it any more"},
               RemoveAfter(round.api, round.memory.served[holder], service.id));
}

void Check(Round& round, const Service& service, const Volume& volume) {
  const Holder& holder = *service.holder;
  std::set<std::string>& served = round.memory.served[holder];
  served.clear();
  bool holding = false;
  bool assigned = false;
  for (const Use& use : round.survey.UsesOf(volume.id)) {
    const Task& task = *use.task;
    if (task.service_id == service.id && task.wanted) {
      assigned = true;
      holding = holding || task.progress == Progress::kRunning;
    }
    if (task.node_id == holder.node_id && task.progress == Progress::kRunning && !use.reserves &&
        (use.writes || !holder.writer)) {
      served.insert(task.id);
    }
  }
  if (holding) return;
  const std::string node = round.NodeName(holder.node_id);
  if (assigned && volume.On(holder.node_id) == nullptr &&
      round.Lasted("stranded " + service.id, kSettled)) {
    round.Repair("dismiss " + service.id, round.steward.policy.repairs.holders, volume.csi_id,
                 {"holder", "replacing the holder on node " + node +
                                ", because Swarm did not publish the volume for it"},
                 Ask([&api = round.api, id = service.id] { return api.RemoveService(id); }));
  } else if (!round.Lasted("starting " + service.id, absl::Seconds(15))) {
    round.Expect();
  } else {
    round.Keep(volume.csi_id,
               {"holder", "the holder on node " + node + " has not started",
                "see why with: docker service ps --no-trunc " + service.name},
               /*stuck=*/false);
  }
}

void Explain(Round& round, const Volume& volume, const std::string& node_id,
             const std::string& objection) {
  const std::string task = round.survey.NameOf(*round.survey.UserOn(volume.id, node_id));
  round.Keep(volume.csi_id,
             {"holder",
              "no holder is placed for " + task + " on node " + round.NodeName(node_id) +
                  ", so it cannot start: " + objection,
              "change the service's constraints or its volume; a replicated task gets going again "
              "with: docker service update --force " +
                  task.substr(0, task.rfind('.'))},
             /*stuck=*/false);
}

}  // namespace

void TendHolders(Round& round) {
  const Survey& survey = round.survey;
  std::map<std::string, std::set<Holder>> held;
  for (const Service& service : *survey.cluster.services) {
    if (service.holder) held[service.holder->volume_id].insert(*service.holder);
  }

  const std::set<Holder> none;
  std::set<Holder> wanted;
  for (const Volume* volume : survey.volumes()) {
    const auto found = held.find(volume->id);
    const std::set<Holder>& has = found == held.end() ? none : found->second;
    const std::set<std::string> stranded = StrandedNodes(round, *volume, has);
    const std::vector<Use>& uses = survey.UsesOf(volume->id);
    const auto counted = [](const Use& use) { return use.reserves; };
    if (stranded.empty() && std::all_of(uses.begin(), uses.end(), counted)) continue;
    const Admission admission = Admit(survey, *volume, has, stranded);
    for (const auto& [node_id, why] : admission.refused) Explain(round, *volume, node_id, why);
    for (const Holder& holder : admission.holders) {
      wanted.insert(holder);
      if (!has.contains(holder)) PlaceHolder(round, *volume, holder);
    }
  }

  for (const Service& service : *survey.cluster.services) {
    if (!service.holder) continue;
    const Volume* volume = survey.FindVolume(service.holder->volume_id);
    if (wanted.contains(*service.holder)) {
      Check(round, service, *volume);
    } else {
      Dismiss(round, service, volume);
    }
  }
  std::erase_if(round.memory.served, [&](const auto& entry) {
    const auto found = held.find(entry.first.volume_id);
    return found == held.end() || !found->second.contains(entry.first);
  });

  Memory& memory = round.memory;
  memory.network_may_exist = memory.network_may_exist || !held.empty();
  if (memory.network_may_exist && survey.leads() && held.empty() && wanted.empty() &&
      round.Lasted("no holders", absl::Seconds(5))) {
    round.Repair("network", core::Mode::kOn, "",
                 {"holder", "removing the holders' network, because there are none"},
                 RemoveNetwork(round.api, memory));
  }
}

}  // namespace shim::swarm
