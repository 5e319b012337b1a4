#include "models/swarm.h"

#include <algorithm>

namespace shim::sim {

using swarm::Phase;
using swarm::Progress;

Swarm::Swarm(Sim& sim, Storage& storage, Options options)
    : sim_(sim), storage_(storage), options_(std::move(options)) {
  storage.shims_may_overlap = true;
  storage.is_claimed = [this](const std::string& csi_id) {
    return std::ranges::any_of(volumes, [&](const auto& one) {
      return one.second.csi_id == csi_id && !one.second.publications.empty();
    });
  };
  storage.detach_is_trusted = options_.policy.detach_fences;
  storage.was_down = [this](const std::string& name) {
    const Host* host = FindHost("id-" + name);
    return host != nullptr && (!host->node.up || sim_.Now() - host->back < kLateAction);
  };
  storage.switch_off = [this](const std::string& name) {
    if (Host* host = FindHost("id-" + name); host != nullptr && host->machine->powered())
      PowerOff(*host);
  };
  sim.Spawn(Control());
  sim.Spawn(ManageVolumes());
}

Swarm::Host& Swarm::AddNode(const std::string& name, bool manager) {
  Host& host = hosts.emplace_back();
  host.node = {.id = "id-" + name, .name = name, .csi_id = name, .up = true, .manager = manager};
  host.machine = std::make_unique<Machine>(
      sim_, storage_, name, options_.policy, [this, &host](const core::Services& core) {
        return swarm::MakeEngine(core, options_.api ? ApisOf(host) : swarm::Apis(),
                                 absl::Seconds(2));
      });
  host.machine->on_node_info_change = [this, &host] { sim_.Spawn(Redescribe(host)); };
  host.machine->Start();
  if (leader == nullptr) leader = &host;
  sim_.Spawn(RunAgent(host));
  sim_.Spawn(RunTasks(host));
  Changed();
  return host;
}

void Swarm::RemoveNode(Host& host) {
  sim_.Tell("swarm: node " + host.node.name + " is removed");
  host.listed = false;
  for (auto& [id, task] : tasks) {
    if (task.node_id == host.node.id) End(host, task);
  }
  for (auto& [id, task] : named_tasks) {
    if (task.node_id == host.node.id) task.progress = Progress::kEnded;
  }
  Changed();
}

void Swarm::Drain(Host& host, bool drained) {
  sim_.Tell("swarm: node " + host.node.name + (drained ? " is drained" : " is active"));
  host.node.active = !drained;
  StopTasks([&](const swarm::Task& task) {
    return drained && task.node_id == host.node.id && !IsPlain(task);
  });
  ++updates_;
  Changed();
}

void Swarm::DeleteVolume(const std::string& id) {
  deleting_.insert(id);
  Changed();
}

std::string Swarm::CreateVolume(swarm::Volume volume, core::Provision provision) {
  std::string id = volume.id = NewId("v");
  volume.ours = true;
  volume.updated = leader->machine->WallClock();
  provisions_[id] = std::move(provision);
  volumes[id] = std::move(volume);
  Changed();
  return id;
}

std::string Swarm::CreateService(Service service) {
  std::string id = service.spec.id = NewId("s");
  holder_labels_[id] = service.spec.named_holder;
  services[id] = std::move(service);
  Changed();
  return id;
}

void Swarm::RemoveService(const std::string& id) {
  ReplaceTasks(id);
  services.erase(id);
}

void Swarm::Exclude(const std::string& service_id, const std::string& node_id) {
  services[service_id].excluded.insert(node_id);
  ReplaceTasks(service_id);
}

void Swarm::ReplaceTasks(const std::string& service_id) {
  StopTasks([&](const swarm::Task& task) { return task.service_id == service_id; });
  ++services[service_id].spec.template_hash;
  ++updates_;
  Changed();
}

void Swarm::StopTasks(const std::function<bool(const swarm::Task&)>& is_meant) {
  for (auto* all : {&tasks, &named_tasks}) {
    for (auto& [id, task] : *all) task.wanted = task.wanted && !is_meant(task);
  }
}

void Swarm::Elect(Host& host) {
  sim_.Tell("swarm: " + host.node.name + " becomes the leader");
  leader = &host;
  connected_ = false;
  ++term_;
  withheld_.clear();
  pauses_.clear();
  for (const auto& [id, volume] : volumes) {
    if (volume.availability != swarm::Availability::kActive) withheld_.insert(id);
  }
  host.stale.reset();
  for (Host& other : hosts) {
    other.known_to_leader = !sim_.Fault(10);
    if (other.node.up) Reconnect(other);
  }
  // A new scheduler counts every task that has a node, the global ones too.
  for (const auto& [id, task] : tasks) {
    const Host* its = FindHost(task.node_id);
    if (!services.contains(task.service_id) && its != nullptr && !its->reachable()) {
      deleted_.insert(id);
      reserving_.erase(id);
    } else if (task.progress == Progress::kAssigned || task.progress == Progress::kRunning) {
      if (!deleted_.contains(id)) reserving_.insert(id);
    }
  }
  Changed();
}

void Swarm::PowerOff(Host& host) {
  host.machine->PowerOff();
  host.published.clear();
  host.stale.reset();
  host.known.clear();
  host.containers.clear();
  host.named_containers.clear();
  sim_.Spawn(NoticeSilence(host));
}

void Swarm::PowerOn(Host& host) {
  sim_.Tell(host.node.name + ": starts");
  host.machine->Start();
  CutOff(host, host.cut_off);
}

void Swarm::CutOff(Host& host, bool cut_off) {
  if (cut_off && &host == leader && host.reachable()) {
    host.stale = Lists();
    sim_.Spawn(StepDown(host));
  }
  host.cut_off = cut_off;
  if (host.reachable()) {
    host.stale.reset();
    Reconnect(host);
  }
  if (host.reachable() && !std::exchange(host.node.up, true)) host.back = sim_.Now();
  sim_.Spawn(NoticeSilence(host));
  Changed();
}

void Swarm::Pause(Host& host, bool paused) {
  host.machine->Pause(paused);
  CutOff(host, host.cut_off);
}

void Swarm::HangReports(Host& host, bool hang) {
  host.reports_hang = hang;
  if (hang) return;
  host.unreported_starts.clear();
  for (const std::string& id : std::exchange(host.unreported_ends, {})) {
    if (tasks.contains(id)) End(host, tasks.at(id));
  }
  Changed();
}

// Raft's leader looks for its quorum once in each election timeout.
async::Task<> Swarm::StepDown(Host& host) {
  co_await async::Sleep(absl::Seconds(10) +
                        (sim_.faults ? sim_.UpTo(absl::Seconds(10)) : absl::ZeroDuration()));
  host.stale.reset();
}

// The agent compares the node's description every 20 s.
async::Task<> Swarm::Redescribe(Host& host) {
  co_await async::Sleep(sim_.faults ? sim_.UpTo(absl::Seconds(20)) : absl::Seconds(10));
  if (!host.reachable()) co_return;
  sim_.Tell(host.node.name + ": its agent connects anew");
  host.node.up = true;
  Reconnect(host);
  host.repeats = host.published;
  Changed();
}

void Swarm::Reconnect(Host& host) {
  host.reported.clear();
  host.node.version = ++index_;
  ++host.sessions;
  ++updates_;
}

bool Swarm::Reserves(const std::string& volume_id, const std::string& node_id) const {
  return std::ranges::any_of(reserving_, [&](const std::string& id) {
    const swarm::Task& task = tasks.at(id);
    return task.node_id == node_id && task.mounts.front().volume_id == volume_id;
  });
}

async::Task<> Swarm::NoticeSilence(Host& host) {
  do {
    co_await async::Sleep(absl::Seconds(5));
  } while (!HasLeader());
  if (!host.reachable() && host.node.up) MarkDown(host);
}

void Swarm::MarkDown(Host& host) {
  sim_.Tell("swarm: node " + host.node.name + " is down");
  host.node.up = false;
  host.node.version = ++index_;
  StopTasks(
      [&](const swarm::Task& task) { return task.node_id == host.node.id && !IsPlain(task); });
  Changed();
}

swarm::Volume* Swarm::FindVolume(const std::string& id) {
  const auto found = volumes.find(id);
  return found == volumes.end() ? nullptr : &found->second;
}

Swarm::Host* Swarm::FindHost(const std::string& node_id) {
  for (Host& host : hosts) {
    if (host.node.id == node_id && host.listed) return &host;
  }
  return nullptr;
}

async::Task<> Swarm::Control() {
  while (true) {
    co_await async::Sleep(absl::Milliseconds(50));
    const bool orchestrated = HasLeader() && Orchestrate();
    if ((HasLeader() && Schedule()) || orchestrated) {
      Changed();
    } else {
      co_await changed_.Wait();
    }
  }
}

// Gives each service its tasks, and reaps the old ones.
bool Swarm::Orchestrate() {
  bool changed = OrchestrateNamed();
  for (auto& [id, task] : tasks) {
    if (!task.wanted && task.progress == Progress::kWaiting) task.progress = Progress::kEnded;
  }
  for (const auto& [service_id, service] : services) {
    if (service.named) continue;
    std::set<std::string> places;
    if (!service.spec.global) places.insert("");
    for (const Host& host : hosts) {
      if (service.spec.global && host.listed && host.node.up && host.node.active &&
          !service.excluded.contains(host.node.id)) {
        places.insert(host.node.id);
      }
    }
    for (const auto& [id, task] : tasks) {
      if (task.service_id == service_id && task.wanted)
        places.erase(task.slot == 0 ? task.node_id : "");
    }
    for (const std::string& node_id : places) {
      const std::string id = NewId("t");
      tasks[id] = {.id = id,
                   .service_id = service_id,
                   .node_id = node_id,
                   .slot = service.spec.global ? 0 : 1,
                   .holder = service.spec.holder.has_value(),
                   .state = "running",
                   .mounts = {service.mount},
                   .created = leader->machine->WallClock(),
                   .named_holder = service.spec.named_holder.has_value()};
      made[id] = sim_.Now();
      changed = true;
    }
  }
  std::set<std::string> with_history;  // Swarm keeps a few tasks that have ended.
  std::erase_if(tasks, [&](const auto& entry) {
    const swarm::Task& task = entry.second;
    return task.progress == Progress::kEnded &&
           !(task.state == "rejected" && services.contains(task.service_id) &&
             with_history.insert(task.service_id).second);
  });
  return changed;
}

bool Swarm::Schedule() {
  bool changed = false;
  bool decided = false;
  Places chosen_in_vain;
  for (const bool global : {true, false}) {
    for (auto& [id, task] : tasks) {
      if (task.progress != Progress::kWaiting || (task.slot == 0) != global) continue;
      decided = true;
      const std::string only_on = global ? task.node_id : services[task.service_id].only_on;
      std::vector<const Host*> candidates;
      for (const Host& host : hosts) {
        if (host.listed && host.node.up && host.node.active && !host.node.paused_by_shim &&
            (only_on.empty() || only_on == host.node.id) &&
            !services[task.service_id].avoided.contains(host.node.id)) {
          candidates.push_back(&host);
        }
      }
      const int first = sim_.faults ? sim_.Below(hosts.size()) : 0;
      for (size_t i = 0; i < candidates.size(); ++i) {
        const Host& host = *candidates[(first + i) % candidates.size()];
        swarm::Volume* volume = ChooseVolume(task, host);
        if (volume == nullptr) continue;
        if (volume->availability == swarm::Availability::kActive) {
          Assign(task, host, *volume);
          changed = true;
        } else if (!global) {
          chosen_in_vain.emplace(volume->id, host.node.id);
        }
        break;
      }
      task.message = task.progress != Progress::kWaiting ? ""
                     : candidates.empty()                ? "no suitable node"
                                                         : "no suitable node (volume mounts)";
    }
  }
  return ((decided || !options_.old_scheduler) && FreeVolumes(chosen_in_vain)) || changed;
}

// The scheduler goes by a volume's availability as it first saw it. The store has the last word.
swarm::Volume* Swarm::ChooseVolume(const swarm::Task& task, const Host& host) {
  const swarm::Mount& mount = task.mounts.front();
  const auto named = std::find_if(volumes.begin(), volumes.end(),
                                  [&](const auto& one) { return one.second.name == mount.source; });
  if (named == volumes.end()) return nullptr;
  swarm::Volume& volume = named->second;
  if (volume.csi_id.empty() || withheld_.contains(volume.id)) return nullptr;
  for (const std::string& id : reserving_) {
    const swarm::Task& other = tasks.at(id);
    if (other.mounts.front().volume_id != volume.id) continue;
    const bool both_write = mount.writes && other.mounts.front().writes;
    if ((volume.single_node && other.node_id != host.node.id) ||
        volume.sharing == swarm::Sharing::kNone ||
        (volume.sharing == swarm::Sharing::kOneWriter && both_write)) {
      return nullptr;
    }
  }
  return &volume;
}

void Swarm::Assign(swarm::Task& task, const Host& host, swarm::Volume& volume) {
  task.mounts.front().volume_id = volume.id;
  task.node_id = host.node.id;
  task.progress = Progress::kAssigned;
  if (task.slot != 0) reserving_.insert(task.id);
  if (volume.On(host.node.id) == nullptr) {
    volume.publications.push_back({host.node.id});
  } else {
    joined_.insert(task.id);
  }
  ++volume.version;
}

// A choice that the store has refused is given up only after this.
bool Swarm::FreeVolumes(const Places& chosen_in_vain) {
  bool changed = false;
  for (auto& entry : volumes) {
    swarm::Volume& volume = entry.second;
    for (swarm::Publication& publication : volume.publications) {
      if (publication.phase != Phase::kInUse || Reserves(volume.id, publication.node_id) ||
          chosen_in_vain.contains({volume.id, publication.node_id})) {
        continue;
      }
      publication.phase = Phase::kUnmounting;
      ++volume.version;
      changed = true;
    }
  }
  return changed;
}

}  // namespace shim::sim
