// The tasks and containers that have named volumes. Swarm's scheduler knows nothing of those, and
// dockerd asks the shim for them as a volume driver.
#include "lib/base/text.h"
#include "models/swarm.h"

namespace shim::sim {
namespace {

using Kind = core::DriverCall::Kind;
using swarm::Progress;

constexpr absl::Duration kRestartDelay = absl::Seconds(5);
// The scheduler avoids a node where this many of a service's tasks have failed within that time.
constexpr size_t kManyFailures = 5;
constexpr absl::Duration kFailureMemory = absl::Minutes(5);

bool Clash(const swarm::Volume& record, bool one_node, bool both_write) {
  return (record.single_node && !one_node) || record.sharing == swarm::Sharing::kNone ||
         (record.sharing == swarm::Sharing::kOneWriter && both_write);
}

}  // namespace

// The node with the fewest tasks, so a holder drives its own user away.
Swarm::Host* Swarm::ChooseNode(const Service& service) {
  Host* best = nullptr;
  std::tuple<size_t, size_t, int> least;
  for (Host& host : hosts) {
    const swarm::Node& node = host.node;
    const bool takes_tasks = node.up && node.active && !node.paused_by_shim;
    if (!host.listed || !(service.plain ? host.machine->powered() : takes_tasks) ||
        (!service.only_on.empty() && service.only_on != node.id) ||
        service.avoided.contains(node.id)) {
      continue;
    }
    std::deque<absl::Time>& failed = failures_[service.spec.id + node.id];
    std::erase_if(failed, [&](absl::Time time) { return sim_.Now() - time > kFailureMemory; });
    const std::tuple load(failed.size() < kManyFailures ? 0 : failed.size(),
                          host.containers.size() + host.named_containers.size(),
                          sim_.faults ? sim_.Below(100) : 0);
    if (best == nullptr || load < least) std::tie(best, least) = std::pair(&host, load);
  }
  return best;
}

bool Swarm::OrchestrateNamed() {
  bool changed = false;
  for (const auto& [service_id, service] : services) {
    if (!service.named) continue;
    auto own = std::ranges::find_if(named_tasks, [&](const auto& one) {
      return one.second.service_id == service_id && one.second.wanted &&
             one.second.progress != Progress::kEnded;
    });
    if (own == named_tasks.end()) {
      const std::string id = NewId("n");
      made[id] = sim_.Now();
      own = named_tasks
                .emplace(id, swarm::Task{.id = id,
                                         .service_id = service_id,
                                         .slot = service.plain ? -1 : 1,
                                         .state = "pending",
                                         .created = leader->machine->WallClock(),
                                         .named = {*service.named}})
                .first;
      changed = true;
    }
    Host* host = own->second.progress == Progress::kWaiting ? ChooseNode(service) : nullptr;
    if (host == nullptr) continue;
    own->second.node_id = host->node.id;
    own->second.progress = Progress::kAssigned;
    own->second.state = "preparing";
    sim_.Spawn(RunNamedTask(*host, own->first));
    changed = true;
  }
  std::erase_if(named_tasks, [&](const auto& one) {
    return !one.second.wanted && one.second.progress == Progress::kWaiting;
  });
  return changed;
}

// For some images, Docker mounts the volume to fill it before it lists the container.
async::Task<absl::Status> Swarm::Prepare(Host& host, std::string task_id) {
  const swarm::NamedMount mount = named_tasks.at(task_id).named.front();
  Machine& machine = *host.machine;
  auto reply = co_await machine.Drive({Kind::kGet, mount.name});
  if (!reply.ok()) reply = co_await machine.Drive({Kind::kCreate, mount.name, "", mount.options});
  if (reply.ok() && sim_.faults && sim_.Percent(50)) {
    reply = co_await machine.Drive({Kind::kMount, mount.name, task_id + "-fill"});
    if (reply.ok())
      (co_await machine.Drive({Kind::kUnmount, mount.name, task_id + "-fill"})).IgnoreError();
  }
  if (reply.ok() && machine.powered())
    host.named_containers[task_id] = {mount, !IsPlain(named_tasks.at(task_id))};
  co_return reply.status();
}

async::Task<absl::Status> Swarm::Start(Host& host, std::string task_id) {
  const std::string name = host.named_containers.at(task_id).mount.name;
  host.named_containers.at(task_id).phase = Container::kStarting;
  const auto reply = co_await host.machine->Drive({Kind::kMount, name, task_id});
  if (!reply.ok()) co_return reply.status();
  if (sim_.Fault(30)) co_await async::Sleep(sim_.UpTo(absl::Seconds(2)));
  if (slow_starts) co_await async::Sleep(slow_starts->to_run);
  if (!host.named_containers.contains(task_id) ||
      !storage_.mounts[host.node.name].contains(reply->path)) {
    co_return absl::NotFoundError("its mount has gone");
  }
  NamedContainer& container = host.named_containers.at(task_id);
  const std::string record = swarm::VolumeAt(reply->path);
  container.record = host.standalone ? host.own_volumes.at(record) : RecordOf(record);
  const std::string& disk = storage_.mounts[host.node.name].at(reply->path).volume_id;
  if (container.record.name != name || first_disks.emplace(name, disk).first->second != disk)
    sim_.Fail(task_id + " gets another volume's data");
  // It runs on a mount that is shut out, and is killed when the leader hears from its node.
  if (storage_.IsShutOut(host.node.name, container.record.csi_id) &&
      (!host.reachable() || !volumes.contains(record))) {
    co_return absl::DataLossError("its mount is dead");
  }
  container.phase = Container::kRunning;
  container.source = reply->path;
  storage_.StartUser(host.node.name, container.source);
  CheckNamedSharing(host, task_id, container.record, container.mount.writes);
  co_return absl::OkStatus();
}

// No call can keep out a cluster volume's task that comes later. See CheckSharing for those.
void Swarm::CheckNamedSharing(const Host& host, const std::string& id, const swarm::Volume& record,
                              bool writes) {
  const bool named = named_tasks.contains(id);
  for (const Host& other : hosts) {
    if (storage_.IsShutOut(other.node.name, record.csi_id)) continue;
    const auto check = [&](const std::string& rival, const swarm::Volume& its, bool it_writes) {
      if (rival != id && its.csi_id == record.csi_id &&
          Clash(record, &other == &host, writes && it_writes)) {
        const bool stops = !named && joined_.contains(id) && !named_tasks.at(rival).wanted;
        sim_.Fail(absl::StrCat(record.name, " has two writers or users: ", id, " and ", rival),
                  stops ? kBesideStoppingUser : "");
      }
    };
    for (const auto& [rival, one] : other.named_containers) {
      if (one.phase == Container::kRunning && (named || !shared_.contains(id)))
        check(rival, one.record, one.mount.writes);
    }
    for (const auto& [rival, one] : other.containers) {
      const swarm::Task& task = tasks.at(rival);
      if (named && one.phase == Container::kRunning && !task.holder && !task.named_holder &&
          !shared_.contains(rival)) {
        check(rival, RecordOf(one.volume_id), task.mounts.front().writes);
      }
    }
  }
}

absl::Status Swarm::KillNamed(Host& host, const std::string& id) {
  const NamedContainer container = host.named_containers.at(id);
  if (container.phase != Container::kRunning) return absl::FailedPreconditionError("not running");
  const swarm::Volume* record = FindVolume(container.record.id);
  const auto has_clashed = [&](const std::string& task) {
    return tasks.contains(task) && tasks.at(task).named_holder &&
           tasks.at(task).node_id == host.node.id;
  };
  const bool makes_way = record != nullptr && !container.mount.writes &&
                         record->availability != swarm::Availability::kActive;
  if (record != nullptr && !makes_way && std::ranges::none_of(shared_, has_clashed))
    sim_.Fail("killing " + id + " takes it from its user");
  storage_.StopUser(host.node.name, container.source);
  host.named_containers.erase(id);
  Changed();
  return absl::OkStatus();
}

async::Task<> Swarm::RunNamedTask(Host& host, std::string task_id) {
  swarm::Task& task = named_tasks.at(task_id);
  const std::string name = task.named.front().name;
  const auto hears = [&] {
    return IsPlain(task) ? host.machine->powered() && !host.machine->paused()
                         : host.reachable() && HasLeader();
  };
  const auto reports_hang = [&] { return host.reports_hang && !IsPlain(task); };
  // Swarm starts a task once its predecessor has stopped, unless that one's node is down.
  const auto is_in_the_way = [&](const auto& one) {
    const swarm::Task& other = one.second;
    const Host* its = FindHost(other.node_id);
    return other.service_id == task.service_id && &other != &task &&
           other.progress != Progress::kEnded && its != nullptr && its->node.up;
  };
  const absl::Time may_start = restart_at_[task.service_id];
  co_await async::Sleep(absl::Milliseconds(100));
  while (host.listed && !hears()) co_await async::Sleep(absl::Seconds(1));
  absl::Status status;
  if (task.wanted && host.listed) status = co_await Prepare(host, task_id);
  const auto has_container = [&] { return host.named_containers.contains(task_id); };
  if (has_container()) task.state = "ready";
  while (has_container() && task.wanted &&
         (!hears() || sim_.Now() < may_start || std::ranges::any_of(named_tasks, is_in_the_way))) {
    co_await async::Sleep(absl::Milliseconds(500));
  }
  if (has_container() && task.wanted) {
    task.state = "starting";
    status = co_await Start(host, task_id);
  }
  if (has_container() && host.named_containers.at(task_id).phase == Container::kRunning) {
    if (services.contains(task.service_id))
      sim_.Tell(host.node.name + ": " + services.at(task.service_id).spec.name + " runs");
    while (has_container() && !hears()) co_await async::Sleep(absl::Seconds(1));
    task.progress = Progress::kRunning;
    task.state = "running";
    if (reports_hang()) host.unreported_starts.insert(task_id);
    while (has_container() && (task.wanted || !hears())) co_await changed_.Wait(absl::Seconds(5));
    // A database takes longer to stop than its holder does.
    co_await async::Sleep(sim_.faults ? sim_.UpTo(absl::Seconds(10)) : absl::Seconds(1));
    if (has_container())
      storage_.StopUser(host.node.name, host.named_containers.at(task_id).source);
    host.named_containers.erase(task_id);
    (co_await host.machine->Drive({Kind::kUnmount, name, task_id})).IgnoreError();
  }
  host.named_containers.erase(task_id);
  if (!status.ok()) {
    sim_.Tell(host.node.name + ": " + task_id + " fails: " + base::Why(status));
    failures_[task.service_id + host.node.id].push_back(sim_.Now());
    co_await async::Sleep(may_start - sim_.Now());
    restart_at_[task.service_id] = sim_.Now() + kRestartDelay;
  }
  while (host.listed && (!hears() || reports_hang())) co_await async::Sleep(absl::Seconds(1));
  // Swarm keeps a few tasks that have ended.
  std::erase_if(named_tasks, [&](const auto& one) {
    return one.second.service_id == task.service_id && one.second.state == "rejected";
  });
  if (status.ok() || !services.contains(task.service_id)) {
    named_tasks.erase(task_id);
  } else {
    task.progress = Progress::kEnded;
    task.wanted = false;
    task.state = "rejected";
    task.message = base::Why(status);
  }
  Changed();
}

}  // namespace shim::sim
