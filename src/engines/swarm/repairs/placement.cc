#include "engines/swarm/repairs/placement.h"

#include <algorithm>

#include "engines/swarm/named/holders.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// Swarm has replaced a task that never started, and assigned the new one, well within this time.
constexpr absl::Duration kSteeringTime = absl::Seconds(10);
// Unless the old one's end is not reported, so that its volumes need new records first.
constexpr absl::Duration kLongestSteering = absl::Minutes(1);
constexpr absl::Duration kReplacedWithin = absl::Seconds(3);
constexpr absl::Duration kLongestPause = absl::Minutes(10);

bool IsLive(const Task& task) { return task.wanted && task.progress != Progress::kEnded; }

std::vector<const Volume*> NamedVolumesOf(const ClusterView& view, const Task& task) {
  std::vector<const Volume*> volumes;
  for (const NamedMount& mount : task.named) {
    const Volume* volume = view.VolumeNamed(mount.name);
    if (volume != nullptr && volume->ours) volumes.push_back(volume);
  }
  return volumes;
}

const Volume* VolumeOutOfReach(const ClusterView& view, const Task& task,
                               const std::string& node_id) {
  for (const Mount& mount : task.mounts) {
    const Volume* volume = view.FindVolume(mount.volume_id);
    if (volume != nullptr && volume->ours && view.ReachOf(*volume, node_id) == Reach::kNo)
      return volume;
  }
  for (const Volume* volume : NamedVolumesOf(view, task)) {
    if (ReachOf(view, *volume, task, node_id) == Reach::kNo) return volume;
  }
  return nullptr;
}

// The leader can neither locate a node whose shim is silent, nor take a grant to it.
const Volume* VolumeAwaitingShim(const ClusterView& view, const Task& task) {
  for (const Mount& mount : task.mounts) {
    const Volume* volume = view.FindVolume(mount.volume_id);
    if (volume == nullptr || !volume->ours || !view.IsSilent(task.node_id)) continue;
    const Publication* mark = volume->On(task.node_id);
    if (mark != nullptr &&
        (mark->AwaitsGrant() || (mark->phase == Phase::kAttaching &&
                                 view.ReachOf(*volume, task.node_id) == Reach::kUnknown)))
      return volume;
  }
  return nullptr;
}

const Volume* VolumeInTheWay(const ClusterView& view, const Task& task) {
  const Volume* volume = VolumeOutOfReach(view, task, task.node_id);
  return volume != nullptr ? volume : VolumeAwaitingShim(view, task);
}

bool Fits(const ClusterView& view, const Task& task, const Node& node) {
  if (view.IsSilent(node.id) && VolumeAwaitingShim(view, task) != nullptr) return false;
  const auto reaches = [&](const Volume* volume) {
    return ReachOf(view, *volume, task, node.id) == Reach::kYes;
  };
  if (!std::ranges::all_of(NamedVolumesOf(view, task), reaches)) return false;
  return std::ranges::all_of(task.mounts, [&](const Mount& mount) {
    const Volume* volume = view.FindVolume(mount.volume_id);
    return volume == nullptr || !volume->ours || view.ReachOf(*volume, node.id) == Reach::kYes;
  });
}

// The nodes of the service's other tasks, which a constraint against them would restart.
std::set<std::string> NodesInUse(const ClusterView& view, const std::string& service_id) {
  std::set<std::string> nodes;
  for (const Task& task : *view.cluster.tasks) {
    if (task.service_id == service_id && IsLive(task) && !task.node_id.empty() &&
        !IsMisplaced(view, task)) {
      nodes.insert(task.node_id);
    }
  }
  return nodes;
}

core::Repair Steer(Api& api, ReconcilerState& state, Service service, std::set<std::string> avoided,
                   absl::Time now) {
  const absl::Status status = co_await api.Steer(service, avoided);
  if (!status.ok()) co_return status;
  ReconcilerState::Moves& moves = state.moves[service.id];
  // The first few tries follow at once, since Swarm may also choose another volume of a group.
  moves.pause = core::Doubled(moves.pause, absl::Seconds(2), kLongestPause);
  moves.last = now;
  co_return core::Outcome::kChanged;
}

void Move(ReconcilePass& pass, const Service& service, const Task& task) {
  const ClusterView& view = pass.view;
  const std::set<std::string> in_use = NodesInUse(view, service.id);
  std::set<std::string> avoided;
  std::set<std::string> choices;
  for (const Node& node : *view.cluster.nodes) {
    const bool fits = Fits(view, task, node);
    if (!fits && !in_use.contains(node.id)) avoided.insert(node.id);
    if (fits && node.up && node.active) choices.insert(node.id);
  }
  ReconcilerState::Moves& moves = pass.state.moves[service.id];
  // An update can end a task before any poll has seen it run.
  if (moves.choices != choices || moves.template_hash != service.template_hash)
    moves = {.choices = std::move(choices), .template_hash = service.template_hash};
  if (view.asked < moves.last + moves.pause) return;
  const Volume& volume = *VolumeInTheWay(view, task);
  pass.Repair("steer " + task.id, pass.policy.repairs.placement, volume.csi_id,
              {"topology", "constraining the service " + service.name +
                               " for a moment, because node " + pass.NodeName(task.node_id) +
                               (VolumeAwaitingShim(view, task) != nullptr
                                    ? " has no shim that answers for the volume of "
                                    : " cannot reach the volume of ") +
                               view.NameOf(task)},
              Steer(pass.api, pass.state, service, std::move(avoided), view.asked));
}

void FinishMove(ReconcilePass& pass, const Service& service, const Task* misplaced) {
  const auto is_unassigned = [&](const Task& task) {
    return task.service_id == service.id && task.wanted && task.progress == Progress::kWaiting;
  };
  const auto is_ending = [&](const Task& task) {
    return task.service_id == service.id && !task.wanted && task.progress == Progress::kAssigned &&
           pass.view.IsUp(task.node_id);
  };
  Api& api = pass.api;
  pass.Expect();
  const bool held_up = std::ranges::any_of(*pass.view.cluster.tasks, is_ending);
  const bool overdue =
      pass.Lasted("steered " + service.id, held_up ? kLongestSteering : kSteeringTime);
  if (!overdue && misplaced != nullptr) {
    // An update that starts the new task first would wait for the old one's volume for ever.
    if (!pass.Lasted("not replaced " + misplaced->id, kReplacedWithin)) return;
    return pass.Repair("enforce " + misplaced->id, core::Mode::kOn, "",
                       {"topology", "updating node " + pass.NodeName(misplaced->node_id) +
                                        " without changing it, so that Swarm checks its tasks"},
                       Ask([&api, id = misplaced->node_id] { return api.TouchNode(id); }));
  }
  if (!overdue && std::ranges::any_of(*pass.view.cluster.tasks, is_unassigned)) return;
  pass.Repair("unsteer " + service.id + " " + std::to_string(service.version), core::Mode::kOn, "",
              {"topology", "taking the shim's constraints off the service " + service.name},
              Ask([&api, service] { return api.Steer(service, {}); }));
}

void RemoveUnneededSpecs(ReconcilePass& pass) {
  for (const PreviousSpec& kept : *pass.view.cluster.previous_specs) {
    const auto needs_it = [&](const Service& one) {
      return one.previous_specs.contains(kept.name);
    };
    if (std::ranges::any_of(*pass.view.cluster.services, needs_it) ||
        !pass.Lasted("unneeded " + kept.config_id, kSteeringTime)) {
      continue;
    }
    pass.Repair("forget " + kept.config_id, core::Mode::kOn, "",
                {"topology", "removing the config " + kept.name + ", which no rollback can need"},
                Remove(pass.api, Kind::kConfig, kept.config_id));
  }
}

}  // namespace

bool IsMisplaced(const ClusterView& view, const Task& task) {
  // It would fail on the right node too, and each of its successors would have to be moved.
  const auto is_busy = [&](const Volume* volume) {
    return RivalOf(view, *volume, task).has_value();
  };
  return task.wanted && !task.holder && !task.named_holder &&
         task.progress == Progress::kAssigned && VolumeInTheWay(view, task) != nullptr &&
         std::ranges::none_of(NamedVolumesOf(view, task), is_busy);
}

std::optional<core::Notice> ReasonNotToMove(const ClusterView& view, const Task& task) {
  const Service* service = view.FindService(task.service_id);
  const auto because = [&](const std::string& text) {
    return core::Notice{"topology", text,
                        "keep the service off that node: docker service update --constraint-add " +
                            base::Quoted("node.id!=" + task.node_id) + " " + view.ServiceOf(task)};
  };
  if (!task.container.empty())
    return core::Notice{"topology", "a container cannot move", "start it on a manager there"};
  if (service == nullptr || service->global) return because("a global task cannot move");
  const auto can_take_it = [&](const Node& node) {
    return node.up && node.active && Fits(view, task, node);
  };
  if (std::ranges::none_of(*view.cluster.nodes, can_take_it)) {
    return core::Notice{"topology", "no node there is known to be up and active",
                        "bring such a node back, or make it active; the task then moves by itself"};
  }
  if (service->job) return because("moving it would run its job again");
  const std::set<std::string> in_use = NodesInUse(view, service->id);
  if (in_use.contains(task.node_id)) return because("moving it would restart another task there");
  if (service->update_paused && !in_use.empty())
    return because("moving it would resume the service's paused update");
  return std::nullopt;
}

void ReconcilePlacement(ReconcilePass& pass) {
  const ClusterView& view = pass.view;
  std::map<std::string, const Task*> misplaced;  // One for each service.
  for (const Task& task : *view.cluster.tasks) {
    if (IsMisplaced(view, task) && !ReasonNotToMove(view, task))
      misplaced.emplace(task.service_id, &task);
  }
  for (const Service& service : *view.cluster.services) {
    const auto found = misplaced.find(service.id);
    const Task* task = found == misplaced.end() ? nullptr : found->second;
    if (!service.steered_by.empty() && service.steered_by == view.self.driver) {
      FinishMove(pass, service, task);
    } else if (task != nullptr && service.steered_by.empty()) {
      Move(pass, service, *task);
    }
  }
  RemoveUnneededSpecs(pass);
  std::erase_if(pass.state.moves, [&](const auto& entry) {
    // A move has helped once its task runs. A list that leaves that task out only ends a pause.
    bool waits = false;
    bool fails = false;  // A task that lacks its named volume does, and has no successor at first.
    for (const Task& task : *view.cluster.tasks) {
      if (task.service_id != entry.first) continue;
      waits = waits || (task.wanted && task.progress < Progress::kRunning);
      fails = fails || (!task.named.empty() && task.progress == Progress::kEnded);
    }
    return !waits && (!fails || pass.Lasted("moved " + entry.first, kSteeringTime));
  });
}

}  // namespace shim::swarm
