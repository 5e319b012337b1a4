#include "engines/swarm/explain/waits.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "engines/swarm/explain/named.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// An ordinary start takes less, and then no node is asked about it.
constexpr absl::Duration kAskAfter = absl::Seconds(3);

// Docker may ask for a named volume only when it starts the container.
bool IsRejected(const Task* task) {
  return task != nullptr && (task->state == "rejected" ||
                             (task->state == "failed" &&
                              (absl::StrContains(task->message, "VolumeDriver.") ||
                               absl::StrContains(task->message, "error while mounting volume"))));
}

// It has its volumes, and waits for its restart delay, its predecessor or its health check.
bool IsPrepared(const Task& task) { return task.state == "ready" || task.state == "starting"; }

// A rejected task that is still wanted is about to be replaced.
bool Waits(const Task& task) {
  return task.wanted && (task.progress <= Progress::kAssigned || IsRejected(&task));
}

// The volumes that a mount can name, by its source.
class Sources {
 public:
  explicit Sources(const ClusterView& view) : view_(view) {
    for (const Volume& volume : *view.cluster.volumes) {
      by_source_[volume.name].push_back(&volume);
      by_source_["group:" + volume.group].push_back(&volume);
    }
  }

  std::vector<const Volume*> Of(const Mount& mount) const {
    if (const Volume* given = view_.FindVolume(mount.volume_id)) return {given};
    const auto found = by_source_.find(mount.source);
    return found == by_source_.end() ? std::vector<const Volume*>() : found->second;
  }

 private:
  const ClusterView& view_;
  std::map<std::string, std::vector<const Volume*>> by_source_;
};

const core::FailingCall* FindCall(const std::vector<core::FailingCall>& calls,
                                  const Obstacle& obstacle) {
  for (const core::Method method : obstacle.methods) {
    for (const core::FailingCall& call : calls) {
      if (call.method != method || call.volume_id != obstacle.record->csi_id) continue;
      if (method == core::Method::kCreate && call.name != obstacle.record->NameInStorage())
        continue;
      if (obstacle.target == nullptr || call.node_id == obstacle.target->csi_id) return &call;
    }
  }
  return nullptr;
}

const VolumeAnswer* VolumeIn(const NodeAnswer& answer, const Obstacle& obstacle) {
  const auto found = std::ranges::find(answer.volumes, obstacle.record->csi_id, &VolumeAnswer::id);
  return found == answer.volumes.end() ? nullptr : &*found;
}

// The root of a call that fails or hangs on that node.
const core::SickMount* SickMountIn(const NodeAnswer& answer, const Obstacle& obstacle) {
  if (obstacle.cause != "mount" && obstacle.cause != "unmount") return nullptr;
  const VolumeAnswer* volume = VolumeIn(answer, obstacle);
  if (volume == nullptr) return nullptr;
  const auto hung = std::ranges::find(volume->sick_mounts, "hung", &core::SickMount::cause);
  return hung == volume->sick_mounts.end() ? nullptr : &*hung;
}

bool HasUnmounted(const NodeAnswer& answer, const Obstacle& obstacle) {
  const Publication* mark = obstacle.record->On(obstacle.caller->id);
  const VolumeAnswer* volume = VolumeIn(answer, obstacle);
  return obstacle.cause == "unmount" && mark != nullptr && mark->phase == Phase::kUnmounting &&
         (volume == nullptr || volume->steps.empty());
}

bool HasMounted(const NodeAnswer& answer, const Obstacle& obstacle) {
  const VolumeAnswer* volume = VolumeIn(answer, obstacle);
  const auto is_it = [&](const core::Step& step) {
    return step.level == core::Level::kPublished && !step.uncertain() &&
           VolumeAt(step.place) == obstacle.record->id;
  };
  return obstacle.cause == "mount" && volume != nullptr &&
         std::ranges::any_of(volume->steps, is_it);
}

// The leader's shim refuses an attach or a detach without a call to the plugin.
std::string RefusalIn(const NodeAnswer& answer, const Obstacle& obstacle) {
  if (obstacle.cause != "attach" && obstacle.cause != "detach") return "";
  const VolumeAnswer* volume = VolumeIn(answer, obstacle);
  const bool is_it =
      volume != nullptr && volume->last_error.starts_with(Name(obstacle.methods.front()) + ":");
  return is_it ? volume->last_error : "";
}

// `wait`, with the obstacle and with what the caller's shim knows of it.
core::Wait Explained(core::Wait wait, const Obstacle& obstacle, absl::Time now,
                     const AskNode& ask) {
  wait.volume = obstacle.volume;
  wait.cause = obstacle.cause;
  wait.text = obstacle.text;
  if (!obstacle.remedy.empty() || obstacle.caller != nullptr) wait.remedy = obstacle.remedy;
  if (obstacle.caller == nullptr) return wait;
  wait.host = obstacle.caller->name;
  if (now - wait.since < kAskAfter) return wait;
  const absl::StatusOr<const NodeAnswer*> answer = ask(*obstacle.caller);
  if (!answer.ok()) {
    absl::StrAppend(&wait.text, "; ", answer.status().message());
    wait.remedy = "run csi-shim status on " + wait.host;
  } else if (const core::SickMount* sick = SickMountIn(**answer, obstacle)) {
    absl::StrAppend(&wait.text, ", because ", sick->text);
    wait.remedy = "let " + wait.host + " reach the storage again, or restart that node";
  } else if (const core::FailingCall* call = FindCall((*answer)->failing, obstacle)) {
    if (wait.cause == "mount") wait.text = "node " + wait.host + " cannot mount it";
    wait.error = call->error;
    wait.stuck = wait.stuck || call->lasting;
    wait.remedy = "mend what the error names; Swarm then tries again by itself";
  } else if (const core::FailingCall* slow = FindCall((*answer)->slow, obstacle)) {
    absl::StrAppend(&wait.text, "; on ", wait.host, ", ", slow->error);
    wait.remedy = "read the plugin's log on " + wait.host;
  } else if (HasUnmounted(**answer, obstacle)) {
    // The agent sends one report at a time, without a deadline, also after it has reconnected.
    wait.text = "node " + wait.host + " has unmounted it, but Swarm has not heard of that";
    wait.remedy = "if this lasts for two minutes, restart dockerd on " + wait.host;
  } else if (HasMounted(**answer, obstacle)) {
    wait.text = "node " + wait.host + " has mounted it, and has not reported the task's start";
    wait.remedy =
        "none needed if docker ps on " + wait.host +
        " shows it; otherwise read Docker's log there, which may still be pulling the image";
  } else if (obstacle.queued_beside > 0) {
    absl::StrAppend(&wait.text, "; the plugin gets one call at a time for that node, and ",
                    obstacle.queued_beside, " more wait");
    wait.remedy =
        "none needed while that number falls; otherwise run csi-shim status on " + wait.host;
  } else if (std::string refusal = RefusalIn(**answer, obstacle); !refusal.empty()) {
    wait.error = std::move(refusal);
    wait.remedy =
        "if this lasts, run on " + wait.host + ": csi-shim explain " + base::Quoted(wait.volume);
  } else if (obstacle.remedy.empty()) {
    absl::StrAppend(&wait.text, "; the shim on ", wait.host, " sees no such call fail");
    wait.remedy = "read Docker's log on " + wait.host;
  }
  return wait;
}

// Of a task's volumes, the one to name: the plugin's error says most, and a mount may be done.
int Weight(const core::Wait& wait) {
  if (!wait.error.empty()) return 3;
  if (wait.cause == "engine") return 0;
  return wait.cause == "mount" ? 1 : 2;
}

// Empty if none of its volumes is this plugin's.
std::optional<core::Wait> WaitOf(const ClusterView& view, const core::Ledger& ledger,
                                 const Sources& sources, const Task& task, core::Wait wait,
                                 absl::Time now, const AskNode& ask) {
  std::vector<Obstacle> obstacles;
  for (const Mount& mount : task.mounts) {
    const std::vector<const Volume*> candidates = sources.Of(mount);
    // A volume that does not exist could be any plugin's.
    if (candidates.empty()) wait.volumes.push_back(mount.source);
    for (const Volume* volume : candidates) {
      if (volume->ours) wait.volumes.push_back(volume->name);
    }
    if (auto found = FindObstacle(view, ledger, task, mount, candidates))
      obstacles.push_back(*found);
  }
  // It is prepared without its named volumes.
  if (IsPrepared(task)) obstacles.clear();
  for (const NamedMount& mount : task.named) {
    wait.volumes.push_back(mount.name);
    if (auto found = FindObstacle(view, ledger, task, mount)) obstacles.push_back(*found);
  }
  if (wait.volumes.empty()) return std::nullopt;
  wait.task = view.NameOf(task);
  wait.service = view.ServiceOf(task);
  if (const Node* node = view.FindNode(task.node_id)) wait.node = node->name;
  wait.volume = wait.volumes.front();
  wait.remedy = task.container.empty() ? "docker service ps --no-trunc " + wait.service
                                       : "start the container again, and read Docker's error";
  if (IsPrepared(task) && obstacles.empty()) {
    wait.cause = "start";
    wait.stuck = now - wait.since >= core::kLongWait;
    wait.text = "it has its volumes, and Swarm has yet to start it or to find it healthy";
    return wait;
  }
  wait.cause = "engine";
  wait.text = "the shim finds nothing wrong with the volume";
  wait.stuck = now - wait.since >= core::kLongWait;
  core::Wait best = wait;
  for (const Obstacle& obstacle : obstacles) {
    core::Wait one = Explained(wait, obstacle, now, ask);
    if (Weight(one) > Weight(best)) best = std::move(one);
  }
  return best;
}

}  // namespace

std::map<WaitingTasks::Slot, WaitingTasks::SlotTasks> WaitingTasks::WaitingSlots(
    const ClusterView& view) {
  const auto slot_of = [](const Task& task) {
    return Slot(task.service_id, task.slot, task.slot == 0 ? task.node_id : "");
  };
  const auto keep_later = [](const Task*& kept, const Task& task) {
    if (kept == nullptr || task.created >= kept->created) kept = &task;
  };
  std::map<Slot, SlotTasks> slots;
  for (const Task& task : *view.cluster.tasks) {
    if (Waits(task) && !task.holder && !task.named_holder)
      keep_later(slots[slot_of(task)].newest, task);
  }
  for (const Task& task : *view.cluster.tasks) {
    const auto slot = slots.find(slot_of(task));
    if (slot != slots.end() && slot->second.newest != &task) keep_later(slot->second.before, task);
  }
  return slots;
}

void WaitingTasks::Reconcile(ReconcilePass& pass, const AskNode& ask) {
  Note(pass.view);
  const absl::Time now = ledger_.Now();
  const auto ask_and_query = [&](const Node& node) {
    pass.requests.try_emplace(node.id);
    return ask(node);
  };
  for (const core::Wait& wait : List(pass.view, now, ask_and_query)) {
    if (!wait.host.empty() && now - wait.since < absl::Seconds(10)) pass.Expect();
  }
}

void WaitingTasks::Note(const ClusterView& view) {
  for (const Task& task : *view.cluster.tasks) {
    if (Waits(task)) stamps_.Keep(task.id, task.created);
  }
  for (const Volume& volume : *view.cluster.volumes) {
    if (IsUncreated(volume)) stamps_.Keep(volume.id, volume.updated);
  }
  stamps_.EndPoll();
  std::map<Slot, Rejection> current;
  for (const auto& [slot, tasks] : WaitingSlots(view)) {
    // A task that is rejected again and again is "ready" in between, for its restart delay.
    if (IsPrepared(*tasks.newest) && !IsRejected(tasks.before)) continue;
    if (const auto known = rejections_.find(slot); known != rejections_.end())
      current.insert(*known);
    const Task* rejected = IsRejected(tasks.newest) ? tasks.newest : tasks.before;
    if (!IsRejected(rejected)) continue;
    Rejection& rejection =
        current.try_emplace(slot, Rejection{*SinceOf(*tasks.newest)}).first->second;
    rejection.message = rejected->message;
  }
  rejections_ = std::move(current);
}

std::vector<core::Wait> WaitingTasks::List(const ClusterView& view, absl::Time now,
                                           const AskNode& ask) const {
  std::vector<core::Wait> waits;
  std::set<std::string> named;
  std::optional<Sources> sources;
  for (const auto& [slot, tasks] : WaitingSlots(view)) {
    const Task& task = *tasks.newest;
    core::Wait wait = {.since = *SinceOf(task), .engine_says = task.state};
    if (!task.message.empty() && task.message != task.state) {
      absl::StrAppend(&wait.engine_says, ": ", task.message);
    }
    if (const auto rejection = rejections_.find(slot); rejection != rejections_.end()) {
      wait.since = rejection->second.since;
      if (!IsRejected(&task)) {
        absl::StrAppend(&wait.engine_says,
                        "; its last task was rejected: ", rejection->second.message);
      }
    }
    if (!sources) sources.emplace(view);
    if (auto found = WaitOf(view, ledger_, *sources, task, std::move(wait), now, ask)) {
      // One that has its volumes may take long, unless its predecessors were rejected.
      if (found->cause == "start") found->stuck &= found->since < SinceOf(task);
      named.insert(found->volume);
      waits.push_back(*std::move(found));
    }
  }
  for (const Volume& volume : *view.cluster.volumes) {
    if (!IsUncreated(volume) || named.contains(volume.name)) continue;
    const absl::Time since = *stamps_.Find(volume.id);
    const core::Wait wait = {
        .since = since, .volumes = {volume.name}, .stuck = now - since >= core::kLongWait};
    waits.push_back(Explained(wait, NotCreated(view, volume), now, ask));
  }
  std::ranges::stable_sort(waits, {}, &core::Wait::since);
  return waits;
}

}  // namespace shim::swarm
