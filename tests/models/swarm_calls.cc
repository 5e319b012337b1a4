// The parts of Swarm that call the plugin: the leader's volume manager, and each node's agent.
#include "core/model/places.h"
#include "models/swarm.h"

namespace shim::sim {
namespace {

constexpr absl::Duration kSwarmDeadline = absl::Seconds(15);

// It takes a few seconds, and longer if Docker is slow and fails meanwhile.
constexpr absl::Duration kEvictionTime = absl::Seconds(30);

std::string TargetOf(const std::string& volume_id) { return "/data/published/" + volume_id; }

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
      if (!NeedsController(volume) && !deleting_.contains(id)) continue;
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
      const bool pauses = pauses_.contains(id) && pauses_[id].until > sim_.Now();
      if (!done && (!pauses || !HasLeader() || leader->machine->shim() == nullptr))
        co_await async::Sleep(absl::Milliseconds(300));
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
  const core::Topology topology = bare.contains(volume.name) ? core::Topology() : volume.topology;
  if (!HasLeader() && !leader->stale) co_return false;
  bool done = true;
  bool deferred = false;
  if (volume.csi_id.empty()) {
    if (machine.shim() == nullptr) co_return false;
    Connect();
    const core::Request create = {.method = Method::kCreate,
                                  .name = volume.name,
                                  .access = volume.access(),
                                  .provision = provisions_[volume.id]};
    const core::Answer answer = co_await machine.Call(create, kSwarmDeadline);
    volume.csi_id = answer.volume.id;
    volume.context = answer.volume.context;
    done = answer.ok();
    deferred = IsDeferral(answer);
    if (storage_.disks.contains(volume.csi_id))
      storage_.disks[volume.csi_id].topology = volume.topology;
  } else if (deleting_.contains(volume.id) && machine.shim() != nullptr) {
    Connect();
    const core::Request remove = {.method = Method::kDelete, .volume_id = volume.csi_id};
    const core::Answer answer = co_await machine.Call(remove, kSwarmDeadline);
    if (answer.ok() && term == term_ && HasLeader()) volumes.erase(volume.id);
    done = answer.ok();
    deferred = IsDeferral(answer);
  } else if (deleting_.contains(volume.id)) {
    co_return false;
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
                                   .topology = topology,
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
      if (term == term_) contexts_[volume.id + publication.node_id] = answer.publish_context;
      publication = {publication.node_id, swarm::Phase::kInUse, !answer.publish_context.empty(),
                     answer.publish_context.contains(core::kDeclinedKey),
                     answer.publish_context.contains(core::kGrantKey)};
    }
    if (attach || !answer.ok()) after.push_back(publication);
  }
  swarm::Volume* stored = FindVolume(volume.id);
  if (term != term_ || stored == nullptr || !HasLeader()) co_return false;
  stored->csi_id = volume.csi_id;
  stored->context = volume.context;
  // A node is asked again to unmount it, unless the dispatcher has missed the mark in between.
  for (const swarm::Publication& one : after) {
    const swarm::Publication* now = stored->On(one.node_id);
    Host* host = FindHost(one.node_id);
    if (host != nullptr && now != nullptr && now->phase != one.phase && !sim_.Fault(30))
      host->reported.erase(volume.id);
  }
  stored->publications = after;
  const bool updated = stored->version++ != volume.version;
  if (deferred) {
    Backoff& pause = pauses_[volume.id];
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
  // By volume. A new session or a change of its mark ends the pause.
  std::map<std::string, Backoff> pauses;
  while (true) {
    // Assignments go out in batches, usually later than the scheduler's next pass.
    co_await async::Sleep(absl::Milliseconds(sim_.Fault(50) ? 100 : 200));
    std::vector<std::string> ids;
    ids.reserve(volumes.size());
    for (const auto& [id, volume] : volumes) ids.push_back(id);
    bool worked = false;
    absl::Time next = absl::InfiniteFuture();
    for (const std::string& id : ids) {
      const swarm::Volume* volume = FindVolume(id);
      const swarm::Publication* here = volume == nullptr ? nullptr : volume->On(host.node.id);
      if (here == nullptr || !host.reachable() || here->phase == swarm::Phase::kAttaching ||
          here->phase == swarm::Phase::kDetaching ||
          (here->phase == swarm::Phase::kUnmounting && host.reported.contains(id)) ||
          (here->phase == swarm::Phase::kInUse && host.published.contains(id) &&
           !host.repeats.contains(id))) {
        continue;
      }
      const int64_t assignment = host.sessions * 4 + static_cast<int>(here->phase);
      if (pauses[id].version != assignment) pauses[id] = {.version = assignment};
      if (pauses[id].until > sim_.Now()) {
        next = std::min(next, pauses[id].until);
        continue;
      }
      const bool done = co_await Mount(host, *volume, *here);
      Backoff& pause = pauses[id];
      pause.length = done ? absl::ZeroDuration()
                          : core::Doubled(pause.length, absl::Milliseconds(100), absl::Minutes(10));
      pause.until = sim_.Now() + pause.length;
      worked = true;
    }
    if (!worked) co_await changed_.Wait(next - sim_.Now());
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
  if (!mounts) host.published.erase(volume.id);
  host.reported.erase(volume.id);
  core::Context keys = contexts_[volume.id + host.node.id];
  const bool has_context = keys.erase("device") > 0;
  keys.insert(volume.context.begin(), volume.context.end());

  const absl::Time deadline = sim_.Now() + kSwarmDeadline;
  for (const Method method : methods) {
    const bool at_target = method == Method::kPublish || method == Method::kUnpublish;
    const core::Request request = {
        .method = method,
        .volume_id = volume.csi_id,
        .staging_path = stages && method != Method::kUnpublish ? "/data/staged/" + volume.id : "",
        .target_path = at_target ? TargetOf(volume.id) : "",
        .access = volume.access(),
        .has_publish_context = mounts && has_context,
        .topology = mounts && !bare.contains(volume.name) ? volume.topology : core::Topology(),
        .own_keys = mounts ? keys : core::Context()};
    const core::Answer answer = co_await host.machine->Call(request, deadline - sim_.Now());
    if (!answer.ok() || !host.machine->powered()) co_return false;
    if (mounts) host.known.insert(volume.id);
  }
  if (mounts) {
    host.published.insert(volume.id);
    host.repeats.erase(volume.id);
  } else if (swarm::Volume* stored = FindVolume(volume.id); stored != nullptr) {
    host.reported.insert(volume.id);
    const bool lost = !host.reachable() || !HasLeader() || host.reports_hang ||
                      std::exchange(host.loses_reports, false);
    if (lost)
      sim_.Tell("swarm: loses the report that " + host.node.name + " has unmounted " +
                volume.csi_id);
    for (swarm::Publication& one : stored->publications) {
      if (one.node_id == host.node.id && one.phase == swarm::Phase::kUnmounting && !lost) {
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
      if (task.node_id != host.node.id || !host.reachable() || !HasLeader()) continue;
      const std::string& volume_id = task.mounts.front().volume_id;
      const bool died = task.progress == swarm::Progress::kRunning && !host.containers.contains(id);
      if (task.progress == swarm::Progress::kWaiting || task.progress == swarm::Progress::kEnded ||
          host.unreported_ends.contains(id)) {
        continue;
      }
      const auto service = services.find(task.service_id);
      const bool rejected =
          (task.holder || task.named_holder) && host.published.contains(volume_id) &&
          !host.containers.contains(id) &&
          (!host.has_image || (service != services.end() && service->second.rejected));
      absl::Time& restart_at = restart_at_[task.service_id + host.node.id];
      if (died && !task.holder) restart_at = sim_.Now() + absl::Seconds(5);
      if (task.wanted && task.progress == swarm::Progress::kAssigned && sim_.Now() < restart_at) {
        changed = true;
      } else if (!task.wanted || died || rejected) {
        if (rejected) task.state = "rejected";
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
  if (!task.holder && !task.named_holder && task.wanted) {
    sim_.Tell(host.node.name + ": " + services.at(task.service_id).spec.name + " runs");
  }
  host.containers.at(task.id).phase = Container::kRunning;
  task.progress = swarm::Progress::kRunning;
  task.version = ++index_;
  if (host.reports_hang) host.unreported_starts.insert(task.id);
  CheckSharing(task);
  const swarm::Mount& mount = task.mounts.front();
  if (!task.holder && !task.named_holder)
    CheckNamedSharing(host, task.id, RecordOf(mount.volume_id), mount.writes);
}

const swarm::Task* Swarm::RivalOf(const swarm::Task& task) const {
  const swarm::Volume& volume = RecordOf(task.mounts.front().volume_id);
  for (const Host& host : hosts) {
    for (const auto& [id, container] : host.containers) {
      const swarm::Task& other = tasks.at(id);
      if (id == task.id || RecordOf(container.volume_id).csi_id != volume.csi_id ||
          storage_.IsShutOut(host.node.name, volume.csi_id) ||
          container.phase == Container::kCreated || other.holder || task.holder)
        continue;
      const bool both_write = task.mounts.front().writes && other.mounts.front().writes;
      if ((volume.single_node && other.node_id != task.node_id) ||
          volume.sharing == swarm::Sharing::kNone ||
          (volume.sharing == swarm::Sharing::kOneWriter && both_write)) {
        return &other;
      }
    }
  }
  return nullptr;
}

// No shim can keep a task from a node that has the volume already, as that takes no call. Swarm
// puts one there if it is global, or if it has forgotten the other.
void Swarm::CheckSharing(const swarm::Task& started) {
  const swarm::Task* other = RivalOf(started);
  if (other == nullptr) return;
  const swarm::Volume& volume = RecordOf(started.mounts.front().volume_id);
  const std::string why =
      volume.name + " has two writers or users: " + started.id + " and " + other->id;
  const bool one_node = other->node_id == started.node_id;
  const bool global = started.slot == 0 || other->slot == 0;
  const auto has_joined = [&](const swarm::Task& task, const swarm::Task& rival) {
    return !volume.single_node && joined_.contains(task.id) &&
           (task.slot == 0 || deleted_.contains(rival.id));
  };
  if (!(global && one_node) && !has_joined(started, *other) && !has_joined(*other, started))
    return sim_.Fail(why);
  shared_.insert({started.id, other->id});
  sim_.Spawn(ExpectStopped(started.id, why));
}

// Only the time counts in which the leader's shim and both nodes can do anything.
async::Task<> Swarm::ExpectStopped(std::string task_id, std::string why) {
  const auto works = [](const Host* host) {
    return host != nullptr && host->reachable() && host->machine->shim() != nullptr;
  };
  for (absl::Duration spent; spent < kEvictionTime;) {
    co_await async::Sleep(absl::Seconds(1));
    const auto task = tasks.find(task_id);
    const Host* host = task == tasks.end() ? nullptr : FindHost(task->second.node_id);
    const swarm::Task* other =
        host == nullptr || !host->containers.contains(task_id) ? nullptr : RivalOf(task->second);
    if (other == nullptr) co_return;
    const bool able = works(leader) && works(host) &&
                      (works(FindHost(other->node_id)) || deleted_.contains(other->id));
    spent = able ? spent + absl::Seconds(1) : absl::ZeroDuration();
  }
  sim_.Fail(why + ", and neither is stopped");
}

void Swarm::End(Host& host, swarm::Task& task) {
  const auto container = host.containers.extract(task.id);
  if (container && container.mapped().phase != Container::kCreated) {
    storage_.StopUser(host.node.name, container.mapped().source);
  }
  if (host.reports_hang && host.listed) {
    host.unreported_ends.insert(task.id);
    return;
  }
  task.progress = swarm::Progress::kEnded;
  task.wanted = false;
  reserving_.erase(task.id);
}

}  // namespace shim::sim
