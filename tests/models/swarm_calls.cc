// The parts of Swarm that call the plugin: the leader's volume manager, and each node's agent.
#include "core/model/places.h"
#include "models/swarm.h"

namespace shim::sim {
namespace {

constexpr absl::Duration kSwarmDeadline = absl::Seconds(15);

std::string TargetOf(const std::string& volume_id) { return "/data/published/" + volume_id; }

core::Topology TopologyInContext(const swarm::Volume& volume) {
  return volume.topology_in_context ? volume.topology : core::Topology();
}

core::Context OwnKeys(const swarm::Volume& volume, const swarm::Publication& publication,
                      const std::string& attach) {
  core::Context keys = volume.context;
  if (!attach.empty()) keys[core::kAttachKey] = attach;
  if (publication.declined) keys[core::kDeclinedKey] = "true";
  if (publication.admitted) keys[core::kAdmittedKey] = "true";
  return keys;
}

bool IsDeferral(const core::Answer& answer) {
  return answer.message == core::TryAgain(answer.code).message;
}

bool NeedsController(const swarm::Volume& volume) {
  for (const swarm::Publication& one : volume.publications) {
    if (one.phase == swarm::Phase::kAttaching || one.phase == swarm::Phase::kDetaching) return true;
  }
  return volume.csi_id.empty();
}

}  // namespace

async::Task<> Swarm::ManageVolumes() {
  while (true) {
    std::vector<std::string> due;
    absl::Time next = absl::InfiniteFuture();
    for (const auto& [id, volume] : volumes) {
      const auto pause = pauses_.find(id);
      if (pause != pauses_.end() && pause->second.version != volume.version) pauses_.erase(pause);
      if (!NeedsController(volume)) continue;
      if (pauses_.contains(id) && pauses_[id].until > sim_.Now()) {
        next = std::min(next, pauses_[id].until);
      } else {
        due.push_back(id);
      }
    }
    if (due.empty()) co_await changed_.Wait(next - sim_.Now());
    for (const std::string& id : due) {
      if (!volumes.contains(id)) continue;
      const bool done = co_await Handle(volumes[id]);
      if (!done && !pauses_.contains(id)) co_await async::Sleep(absl::Milliseconds(300));
    }
  }
}

void Swarm::Connect() {
  if (!std::exchange(connected_, true)) leader->machine->shim()->ControllerConnected();
}

// It works on a copy, and writes that back over whatever has changed meanwhile.
async::Task<bool> Swarm::Handle(swarm::Volume volume) {
  using core::Method;
  const int term = term_;
  Machine& machine = *leader->machine;
  bool done = true;
  bool deferred = false;
  if (volume.csi_id.empty()) {
    if (machine.shim() == nullptr) co_return false;
    Connect();
    const core::Request create = {
        .method = Method::kCreate, .name = volume.name, .access = volume.access()};
    const core::Answer answer = co_await machine.Call(create, kSwarmDeadline);
    volume.csi_id = answer.volume.id;
    if (volume.topology_in_context || volume.topology.empty())
      volume.context = answer.volume.context;
    done = answer.ok();
    deferred = IsDeferral(answer);
    if (storage_.disks.contains(volume.csi_id))
      storage_.disks[volume.csi_id].topology = volume.topology;
  }
  const bool claimed = options_.policy.repairs.guard != core::Mode::kOff;
  const bool calls = connected_ && (storage_.kind.attaches || claimed);
  std::vector<swarm::Publication> after;
  for (swarm::Publication publication : volume.publications) {
    const bool attach = publication.phase == swarm::Phase::kAttaching;
    const Host* host = FindHost(publication.node_id);
    core::Answer answer;
    if (!attach && publication.phase != swarm::Phase::kDetaching) {
      after.push_back(publication);
      continue;
    }
    const core::Request request = {.method = attach ? Method::kAttach : Method::kDetach,
                                   .volume_id = volume.csi_id,
                                   .node_id = host == nullptr ? "" : host->node.csi_id,
                                   .access = volume.access(),
                                   .topology = TopologyInContext(volume),
                                   .own_keys = volume.context};
    if (!calls) {
      sim_.Tell("swarm: skips " + Name(request.method) + " " + volume.csi_id + " " +
                request.node_id);
    } else if (attach && (host == nullptr || !host->known_to_leader || volume.untagged)) {
      answer = core::Refusal(core::Code::kFailedPrecondition, "no CSI ID");
    } else if (term == term_) {
      answer = co_await machine.Call(request, kSwarmDeadline);
    }
    done = done && answer.ok();
    deferred = deferred || IsDeferral(answer);
    if (answer.ok() && attach) {
      const auto key = answer.publish_context.find(core::kAttachKey);
      attach_keys_[volume.id + publication.node_id] =
          key == answer.publish_context.end() ? "" : key->second;
      publication = {publication.node_id, swarm::Phase::kInUse, !answer.publish_context.empty(),
                     answer.publish_context.contains(core::kDeclinedKey),
                     answer.publish_context.contains(core::kAdmittedKey)};
    }
    if (attach || !answer.ok()) after.push_back(publication);
  }
  swarm::Volume* stored = FindVolume(volume.id);
  if (term != term_ || stored == nullptr) co_return false;
  stored->csi_id = volume.csi_id;
  stored->context = volume.context;
  stored->publications = after;
  const bool updated = stored->version++ != volume.version;
  if (deferred) {
    Pause& pause = pauses_[volume.id];
    pause.length = core::Doubled(pause.length, absl::Milliseconds(200), absl::Minutes(10));
    pause.until = updated ? sim_.Now() : sim_.Now() + pause.length;
    pause.version = stored->version;
  } else {
    pauses_.erase(volume.id);
  }
  Changed();
  co_return done;
}

async::Task<> Swarm::RunAgent(Host& host) {
  absl::Duration pause;
  while (true) {
    // Assignments go out in batches, usually later than the scheduler's next pass.
    co_await async::Sleep(absl::Milliseconds(sim_.Fault(50) ? 100 : 200));
    std::vector<std::string> ids;
    ids.reserve(volumes.size());
    for (const auto& [id, volume] : volumes) ids.push_back(id);
    bool worked = false;
    bool failed = false;
    for (const std::string& id : ids) {
      const swarm::Volume* volume = FindVolume(id);
      const swarm::Publication* here = volume == nullptr ? nullptr : volume->On(host.node.id);
      if (here == nullptr || !host.reachable() || here->phase == swarm::Phase::kAttaching ||
          here->phase == swarm::Phase::kDetaching ||
          (here->phase == swarm::Phase::kUnmounting && host.loses_reports) ||
          (here->phase == swarm::Phase::kInUse && host.published.contains(id))) {
        continue;
      }
      const bool done = co_await Mount(host, *volume, *here);
      worked = true;
      failed = failed || !done;
    }
    pause =
        failed ? std::min(2 * pause + absl::Milliseconds(100), absl::Seconds(8)) : absl::Duration();
    if (failed) co_await async::Sleep(pause);
    if (!worked) co_await changed_.Wait();
  }
}

async::Task<bool> Swarm::Mount(Host& host, swarm::Volume volume, swarm::Publication publication) {
  using core::Method;
  const bool stages = storage_.kind.stages;
  const bool mounts = publication.phase == swarm::Phase::kInUse;
  std::vector<Method> methods = {mounts ? Method::kPublish : Method::kUnpublish};
  if (stages && mounts) methods.insert(methods.begin(), Method::kStage);
  // The agent unstages only what it does not remember having staged.
  if (stages && !mounts && !host.known.contains(volume.id)) methods.push_back(Method::kUnstage);
  host.published.erase(volume.id);

  const absl::Time deadline = sim_.Now() + kSwarmDeadline;
  for (const Method method : methods) {
    const bool at_target = method == Method::kPublish || method == Method::kUnpublish;
    const core::Request request = {
        .method = method,
        .volume_id = volume.csi_id,
        .staging_path = stages && method != Method::kUnpublish ? "/data/staged/" + volume.id : "",
        .target_path = at_target ? TargetOf(volume.id) : "",
        .access = volume.access(),
        .has_publish_context = mounts && publication.has_context,
        .topology = mounts ? TopologyInContext(volume) : core::Topology(),
        .own_keys = mounts ? OwnKeys(volume, publication, attach_keys_[volume.id + host.node.id])
                           : core::Context()};
    const core::Answer answer = co_await host.machine->Call(request, deadline - sim_.Now());
    if (!answer.ok() || !host.machine->powered()) co_return false;
    if (mounts) host.known.insert(volume.id);
  }
  if (mounts) {
    host.published.insert(volume.id);
  } else if (swarm::Volume* stored = FindVolume(volume.id); stored != nullptr && host.reachable()) {
    for (swarm::Publication& one : stored->publications) {
      if (one.node_id == host.node.id && one.phase == swarm::Phase::kUnmounting) {
        one.phase = swarm::Phase::kDetaching;
      }
    }
    ++stored->version;
  }
  Changed();
  if (!mounts && std::exchange(host.mounts_again, false)) {
    publication.phase = swarm::Phase::kInUse;
    co_await Mount(host, volume, publication);
  }
  co_return true;
}

async::Task<> Swarm::RunTasks(Host& host) {
  while (true) {
    const absl::Duration takes =
        sim_.faults ? sim_.UpTo(absl::Seconds(2)) : absl::Milliseconds(300);
    co_await async::Sleep(takes);
    bool changed = false;
    for (auto& [id, task] : tasks) {
      if (task.node_id != host.node.id || !host.reachable()) continue;
      const std::string& volume_id = task.mounts.front().volume_id;
      const bool died = task.progress == swarm::Progress::kRunning && !host.containers.contains(id);
      if (task.progress == swarm::Progress::kWaiting || task.progress == swarm::Progress::kEnded) {
        continue;
      }
      const auto service = services.find(task.service_id);
      const bool rejected =
          task.holder && host.published.contains(volume_id) && !host.containers.contains(id) &&
          (!host.has_image ||
           (host.rebooted && service != services.end() && service->second.spec.on_own_network));
      absl::Time& restart_at = restart_at_[task.service_id + host.node.id];
      if (died && !task.holder) restart_at = sim_.Now() + absl::Seconds(5);
      if (task.wanted && task.progress == swarm::Progress::kAssigned && sim_.Now() < restart_at) {
        changed = true;
      } else if (!task.wanted || died || rejected) {
        End(host, task);
      } else if (task.progress == swarm::Progress::kAssigned &&
                 host.published.contains(volume_id) && !host.containers.contains(id)) {
        host.containers[id] = {volume_id};
        std::optional<StartTimes> times = slow_starts;
        if (sim_.Fault(30)) times = {sim_.UpTo(absl::Seconds(1)), sim_.UpTo(absl::Seconds(3))};
        if (times) {
          sim_.Spawn(StartSlowly(host, id, *times));
        } else if (TakeMount(host, task)) {
          Run(host, task);
        }
      } else {
        continue;
      }
      changed = true;
    }
    if (changed) {
      Changed();
    } else {
      co_await changed_.Wait();
    }
  }
}

async::Task<> Swarm::StartSlowly(Host& host, std::string task_id, StartTimes times) {
  const auto goes_on = [&] { return host.containers.contains(task_id) && tasks.contains(task_id); };
  co_await async::Sleep(times.to_mount);
  if (!goes_on()) co_return;
  if (TakeMount(host, tasks.at(task_id))) {
    co_await async::Sleep(times.to_run);
    if (goes_on()) Run(host, tasks.at(task_id));
  }
  Changed();
}

// A plugin removes its mount point when it unpublishes, but Docker's own unmount leaves it.
bool Swarm::TakeMount(Host& host, swarm::Task& task) {
  Container& container = host.containers.at(task.id);
  const bool published = host.published.contains(container.volume_id);
  container.source = host.machine->Resolve(TargetOf(container.volume_id));
  if (storage_.mounts[host.node.name].contains(container.source)) {
    container.phase = Container::kStarting;
    storage_.StartUser(host.node.name, container.source, /*late=*/!published);
    return true;
  }
  if (published && !container.source.empty())
    sim_.Fail(task.id + " starts on an empty folder on " + host.node.name);
  sim_.Tell(host.node.name + ": " + task.id + " fails to start, as its mount has gone");
  if (published) restart_at_[task.service_id + host.node.id] = sim_.Now() + absl::Seconds(5);
  End(host, task);
  return false;
}

void Swarm::Run(Host& host, swarm::Task& task) {
  if (!task.holder && task.wanted) {
    sim_.Tell(host.node.name + ": " + services.at(task.service_id).spec.name + " runs");
  }
  host.containers.at(task.id).phase = Container::kRunning;
  task.progress = swarm::Progress::kRunning;
  CheckSharing(task);
}

void Swarm::CheckSharing(const swarm::Task& started) {
  const swarm::Volume& volume = volumes.at(started.mounts.front().volume_id);
  if (started.holder) return;
  for (const Host& host : hosts) {
    for (const auto& [id, container] : host.containers) {
      if (id == started.id || container.volume_id != volume.id ||
          container.phase == Container::kCreated || tasks.at(id).holder) {
        continue;
      }
      const bool both_write = started.mounts.front().writes && tasks.at(id).mounts.front().writes;
      const std::string why = started.id + " shares " + volume.name + " with " + id;
      if (volume.single_node && host.node.id != started.node_id) {
        sim_.Fail(why + " on another node");
      } else if (volume.sharing == swarm::Sharing::kNone ||
                 (volume.sharing == swarm::Sharing::kOneWriter && both_write)) {
        const bool global = started.slot == 0 || tasks.at(id).slot == 0;
        const bool beside =
            host.node.id == started.node_id || joined_.contains(started.id) || joined_.contains(id);
        sim_.Fail(why, global && beside ? kNoCall : "");
      }
    }
  }
}

void Swarm::End(Host& host, swarm::Task& task) {
  const auto container = host.containers.extract(task.id);
  if (container && container.mapped().phase != Container::kCreated) {
    storage_.StopUser(host.node.name, container.mapped().source);
  }
  task.progress = swarm::Progress::kEnded;
  task.wanted = false;
  reserving_.erase(task.id);
}

}  // namespace shim::sim
