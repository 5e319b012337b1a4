// Swarm's rules, while services come and go, leaders change and nodes die.
#include "models/swarm.h"

#include <absl/strings/match.h>
#include <gtest/gtest.h>

#include "core/model/report.h"
#include "simulation/advice.h"
#include "simulation/runs.h"

namespace shim::sim {
namespace {

using swarm::Progress;
using swarm::Sharing;

constexpr char kGuarded[] = "the guard keeps the volume for another task on that node";
constexpr char kSpared[] = "on Docker 23, freeing it would unpublish a running task's volume";

constexpr char kNewName[] = "new";

const core::Segments kZone = {{"zone", "y"}};

class Operator {
 public:
  Operator(Sim& sim, const core::Policy& policy, Fencing fencing = Fencing::kNone,
           bool named = false)
      : sim_(sim),
        named_(named),
        fencing_(fencing),
        storage_(sim, AnyPlugin(sim, fencing)),
        old_scheduler_(sim.Percent(30)),
        swarm_(sim, storage_, {.old_scheduler = old_scheduler_, .policy = policy}),
        steady_(fencing == Fencing::kNone && sim.Percent(30)) {
    storage_.switch_off = [this](const std::string& name) { sim_.Spawn(SwitchOff(name)); };
  }
  ~Operator() { sim_.Stop(); }

  // Gives the number of its failovers.
  size_t Run() {
    storage_.zones = {{"a", {{"zone", "x"}}}, {"b", kZone}, {"c", kZone}, {"d", {{"zone", "z"}}}};
    for (const char* name : {"a", "b", "c", "d"}) swarm_.AddNode(name, /*manager=*/name[0] < 'c');
    swarm_.CreateVolume({.name = "db", .single_node = true, .sharing = Sharing::kNone});
    swarm_.CreateVolume({.name = "local", .single_node = true, .sharing = Sharing::kAll});
    swarm_.CreateVolume({.name = "shared", .single_node = false, .sharing = Sharing::kAll});
    swarm_.CreateVolume({.name = "feed", .single_node = false, .sharing = Sharing::kOneWriter});
    swarm_.CreateVolume({.name = "zonal", .topology = {kZone}});
    swarm_.CreateVolume({.name = "broken",
                         .untagged = sim_.Percent(30),
                         .single_node = true,
                         .sharing = Sharing::kAll});
    for (const char* name : {"db", "feed", "zonal"}) {
      if (sim_.Percent(30)) swarm_.bare.insert(name);
    }
    sim_.Run(absl::Seconds(1));
    for (const auto& [id, volume] : swarm_.volumes) csi_ids_[volume.name] = volume.csi_id;
    storage_.broken[csi_ids_["broken"]] =
        storage_.kind.attaches && sim_.Percent(50) ? core::Method::kAttach : core::Method::kPublish;

    sim_.faults = true;
    // A managed plugin's mounts can always be seen, and named volumes rest on that.
    storage_.mounts_hidden = !named_ && sim_.Percent(10);
    for (Swarm::Host& host : swarm_.hosts) {
      sim_.Spawn(host.machine->Misbehave());
      sim_.Spawn(host.machine->ReleaseAtRandom());
    }
    sim_.Spawn(Deploy());
    sim_.Spawn(Manage());
    sim_.Spawn(Provide());
    for (int at_once = steady_ ? 0 : 1 + sim_.Below(2); at_once > 0; --at_once) sim_.Spawn(Break());
    sim_.Run(absl::Minutes(4));
    sim_.faults = false;
    sim_.Run(absl::Minutes(3) + storage_.kind.backlog());
    if (!sim_.failure().empty()) return 0;  // Time has stopped, perhaps with a shim down.
    ExpectTasksRun();
    if (dead_ != nullptr) {
      if (sim_.Percent(50)) FollowAdvice(sim_, AsAdvisee());
      swarm_.PowerOn(*std::exchange(dead_, nullptr));
      sim_.Run(absl::Minutes(3) + storage_.kind.backlog());
      if (!sim_.failure().empty()) return 0;
      ExpectTasksRun();
    }
    ExpectWaitsExplained();
    ExpectCommandsDone();
    FollowAdvice(sim_, AsAdvisee());
    while (!own_.empty()) Remove(0);
    sim_.Run(absl::Minutes(6) + storage_.kind.backlog());
    if (sim_.failure().empty()) ExpectAllCreated();
    return swarm_.failovers.size();
  }

 private:
  void Remove(int index) {
    sim_.Tell("operator: removes " + swarm_.services[own_[index]].spec.name);
    swarm_.RemoveService(own_[index]);
    own_.erase(own_.begin() + index);
  }

  // With a cluster volume that exists, or with one that its first task creates.
  void DeployNamed() {
    swarm::NamedMount mount = {std::next(csi_ids_.begin(), sim_.Below(csi_ids_.size()))->first,
                               sim_.Percent(70)};
    if (sim_.Percent(40)) mount.name = kNewName;
    const bool plain = sim_.Percent(15);
    const std::string name = swarm_.NewId(mount.name + (plain ? "-plain" : "-named") +
                                          (mount.writes ? "-" : "-reader-"));
    sim_.Tell("operator: creates " + name);
    own_.push_back(swarm_.CreateService(
        {.spec = {.name = name}, .only_on = plain ? "id-b" : "", .named = mount, .plain = plain}));
  }

  async::Task<> Deploy() {
    while (sim_.faults) {
      if (named_ && own_.size() < 4 && sim_.Percent(40)) {
        DeployNamed();
      } else if (own_.size() < 4 && sim_.Percent(named_ ? 15 : 50)) {
        const std::string volume = std::next(csi_ids_.begin(), sim_.Below(csi_ids_.size()))->first;
        const bool global = sim_.Percent(35);
        const bool writes = sim_.Percent(70);
        const std::string name =
            swarm_.NewId(volume + (global ? "-global" : "") + (writes ? "-" : "-reader-"));
        sim_.Tell("operator: creates " + name);
        own_.push_back(
            swarm_.CreateService({{.name = name, .global = global}, {volume, "", writes}}));
      } else if (!own_.empty() && sim_.Percent(50)) {
        Remove(sim_.Below(own_.size()));
      } else if (!own_.empty()) {
        const std::string& id = own_[sim_.Below(own_.size())];
        sim_.Tell("operator: updates " + swarm_.services[id].spec.name);
        swarm_.ReplaceTasks(id);
      }
      co_await async::Sleep(sim_.UpTo(absl::Seconds(sim_.Percent(30) ? 2 : 20)));
    }
  }

  // As `resize` and `snapshot` do.
  async::Task<> Manage() {
    while (true) {
      co_await async::Sleep(sim_.UpTo(absl::Minutes(1)));
      if (!sim_.faults) co_return;
      const std::string& csi_id = std::next(csi_ids_.begin(), sim_.Below(csi_ids_.size()))->second;
      if (sim_.Percent(50)) {
        sim_.Tell("operator: resizes " + csi_id);
        swarm::Disk& disk = swarm_.disks["disk-" + csi_id];
        disk = {"disk-" + csi_id,    disk.version + 1, csi_id, disk.size, disk.asked + 1, true,
                disk.file_system_due};
      } else if (swarm_.snapshots.empty() || sim_.Percent(60)) {
        const std::string name = swarm_.NewId("snapshot");
        sim_.Tell("operator: takes " + name);
        swarm_.snapshots["of-" + name] = {
            .config_id = "of-" + name, .name = name, .source_id = csi_id, .absent = true};
        if (sim_.Percent(50)) continue;
        // While calls to take it may still be under way.
        co_await async::Sleep(sim_.UpTo(absl::Seconds(8)));
        Remove(swarm_.snapshots.at("of-" + name));
      } else {
        Remove(swarm_.snapshots.begin()->second);
      }
    }
  }

  void Remove(swarm::VolumeSnapshot& snapshot) {
    if (snapshot.name == restoring_) return;
    sim_.Tell("operator: removes " + snapshot.name);
    snapshot.removed = true;
    ++snapshot.version;
  }

  void ExpectCommandsDone() {
    for (const auto& [id, disk] : swarm_.disks) {
      if (disk.kept) continue;
      const Storage::Disk& truth = storage_.disks.at(disk.csi_id);
      if (disk.disk_due || disk.size != disk.asked || truth.size != disk.size)
        sim_.Fail(disk.csi_id + " has not grown");
      const auto runs_with_it = [&](const auto& entry) {
        const swarm::Task& task = entry.second;
        const swarm::Volume* volume = swarm_.FindVolume(task.mounts.front().volume_id);
        return task.progress == Progress::kRunning && volume != nullptr &&
               volume->csi_id == disk.csi_id &&
               volume->On(task.node_id)->phase == swarm::Phase::kInUse;
      };
      if (truth.file_system < disk.size &&
          (!disk.file_system_due || std::ranges::any_of(swarm_.tasks, runs_with_it))) {
        sim_.Fail("the file system of " + disk.csi_id + " has not grown",
                  storage_.ExcuseToKeep(disk.csi_id));
      }
    }
    for (const auto& [id, snapshot] : swarm_.snapshots) {
      using State = swarm::VolumeSnapshot::State;
      if (snapshot.removed || snapshot.state == State::kTaking)
        sim_.Fail(snapshot.name + " is unfinished");
      if (snapshot.state == State::kReady && !storage_.snapshots.contains(snapshot.csi_id))
        sim_.Fail(snapshot.name + " is lost");
    }
    std::set<std::string> listed;
    for (const auto& [id, snapshot] : swarm_.snapshots) {
      if (!snapshot.absent) listed.insert(snapshot.NameInStorage());
    }
    for (const auto& [id, calls] : storage_.snapshots) {
      if (!listed.contains(id)) sim_.Fail(id + " is left in the storage");
    }
  }

  // A volume that no task uses is created from a snapshot, cloned, imported or kept, and removed.
  async::Task<> Provide() {
    while (sim_.faults) {
      co_await async::Sleep(sim_.UpTo(absl::Seconds(40)));
      core::Provision asked = {.keep = sim_.Percent(50)};
      std::string source;
      if (!kept_.empty() && sim_.Percent(50)) {
        asked.import = *kept_.begin();
      } else if (sim_.Percent(50)) {
        asked.from_volume = "db";
        source = csi_ids_["db"];
      } else if (const std::string name = ReadySnapshot(); !name.empty()) {
        asked.from_snapshot = restoring_ = name;
        source = swarm_.snapshots.at("of-" + name).csi_id;
      }
      const std::string id = swarm_.CreateVolume({.name = swarm_.NewId("spare")}, asked);
      sim_.Tell("operator: creates " + swarm_.volumes.at(id).name +
                (asked.keep ? ", to keep " : " ") + asked.import + source);
      while (swarm_.volumes.at(id).csi_id.empty()) co_await async::Sleep(absl::Seconds(1));
      restoring_.clear();
      const std::string disk = swarm_.volumes.at(id).csi_id;
      if (asked.import.empty() ? storage_.disks.at(disk).source != source : disk != asked.import)
        sim_.Fail(disk + " has the wrong data");
      const bool keep = asked.keep || !asked.import.empty();
      if (keep) kept_.insert(disk);
      co_await async::Sleep(sim_.UpTo(absl::Seconds(20)));
      sim_.Tell("operator: removes the volume of " + disk);
      swarm_.DeleteVolume(id);
      while (swarm_.volumes.contains(id)) co_await async::Sleep(absl::Seconds(1));
      if (storage_.disks.contains(disk) != keep)
        sim_.Fail(disk + (keep ? " was to be kept" : " is left"));
    }
  }

  std::string ReadySnapshot() const {
    for (const auto& [id, one] : swarm_.snapshots) {
      if (one.state == swarm::VolumeSnapshot::State::kReady && !one.removed) return one.name;
    }
    return "";
  }

  async::Task<> Break() {
    while (true) {
      co_await async::Sleep(sim_.UpTo(absl::Seconds(50)));
      if (!sim_.faults) co_return;
      Swarm::Host& host = *std::next(swarm_.hosts.begin(), sim_.Below(swarm_.hosts.size()));
      if (!host.listed || &host == dead_ || !host.machine->powered() ||
          !broken_.insert(&host).second)
        continue;
      // `docker image prune -a` spares an image that a container has.
      if (sim_.Percent(20) && host.containers.empty()) host.has_image = false;
      if (host.node.manager && sim_.Percent(50)) {
        swarm_.Elect(host);
      } else if (sim_.Percent(15)) {
        swarm_.Drain(host, true);
        co_await async::Sleep(sim_.UpTo(absl::Seconds(90)));
        swarm_.Drain(host, false);
      } else if (sim_.Percent(15)) {
        host.machine->LoseMounts();  // The plugin is disabled and enabled.
      } else if (sim_.Percent(15)) {
        swarm_.HangReports(host, true);
        co_await async::Sleep(sim_.UpTo(absl::Minutes(2)));
        swarm_.HangReports(host, false);
      } else {
        co_await TakeDown(host);
      }
      broken_.erase(&host);
    }
  }

  async::Task<> TakeDown(Swarm::Host& host) {
    const bool dies = sim_.Percent(55);
    const bool cut_off = !dies && sim_.Percent(60);
    dies ? swarm_.PowerOff(host) : (cut_off ? swarm_.CutOff(host, true) : swarm_.Pause(host, true));
    if (&host == swarm_.leader) {
      co_await async::Sleep(sim_.UpTo(absl::Seconds(12)));
      if (sim_.Percent(75)) ElectIfNeeded();
    }
    const bool fails_over = fencing_ != Fencing::kNone;
    co_await async::Sleep(sim_.UpTo(absl::Seconds(fails_over ? 60 : 30)));
    if (fails_over && dies && !host.node.manager && dead_ == nullptr && sim_.Percent(30)) {
      dead_ = &host;
      co_return;
    }
    if (dies && !host.node.manager && swarm_.HasLeader() && sim_.Percent(fails_over ? 20 : 60)) {
      swarm_.RemoveNode(host);
      const std::string name = swarm_.NewId("n");
      storage_.zones[name] = storage_.zones[host.node.name];
      sim_.Spawn(swarm_.AddNode(name, false).machine->Misbehave());
      co_return;
    }
    dies ? swarm_.PowerOn(host)
         : (cut_off ? swarm_.CutOff(host, false) : swarm_.Pause(host, false));
    &host == swarm_.leader ? swarm_.Elect(host) : ElectIfNeeded();
  }

  async::Task<> SwitchOff(std::string name) {
    Swarm::Host* host = swarm_.FindHost("id-" + name);
    if (host == nullptr || !host->machine->powered() || fencing_ == Fencing::kFalseService)
      co_return;
    swarm_.PowerOff(*host);
    co_await async::Sleep(sim_.UpTo(absl::Seconds(40)));
    swarm_.PowerOn(*host);
    host == swarm_.leader && host->reachable() ? swarm_.Elect(*host) : ElectIfNeeded();
  }

  // A task on the dead node reads as it last did.
  bool IsLive(const swarm::Task& task) const {
    return dead_ == nullptr || task.node_id != dead_->node.id;
  }

  void ElectIfNeeded() {
    for (Swarm::Host& host : swarm_.hosts) {
      if (host.node.manager && host.reachable() && !swarm_.HasLeader()) swarm_.Elect(host);
    }
  }

  // On "shared" every task must run. On the others, sharing modes allow fewer, but one must.
  void ExpectTasksRun() {
    for (const core::Wait& wait : swarm_.leader->machine->shim()->Describe().waits)
      sim_.Tell("status: " + wait.task + " waits for " + wait.volume + ": " + wait.text);
    for (const auto& [id, service] : swarm_.services) {
      // Each successor of a task that fails may have to be moved again.
      const bool is_moving = service.named && sim_.Now() - service.steered < absl::Seconds(20);
      if (!service.avoided.empty() && !is_moving)
        sim_.Fail(service.spec.name + " keeps the shim's constraints");
    }
    std::set<std::string> running;
    std::set<std::pair<std::string, std::string>> leaving;
    for (const auto& [id, task] : swarm_.tasks) {
      if (task.progress != Progress::kRunning || task.holder || !IsLive(task)) continue;
      const swarm::Mount& mount = task.mounts.front();
      running.insert(mount.source);
      // The guard keeps the volume for a task that runs, and Swarm then starts no other there.
      const swarm::Volume* volume = swarm_.FindVolume(mount.volume_id);
      if (volume == nullptr) return sim_.Fail(id + " runs on with a record that is removed");
      const swarm::Publication* there = volume->On(task.node_id);
      if (there != nullptr && there->phase == swarm::Phase::kUnmounting)
        leaving.emplace(mount.source, task.node_id);
    }
    ExpectNamedTasksRun(leaving);
    for (const auto& [id, task] : swarm_.tasks) {
      const std::string& source = task.mounts.front().source;
      // A detach is no proof for a volume that several nodes can have.
      const bool waits_for_node =
          dead_ != nullptr && fencing_ != Fencing::kService && source == "feed";
      if (task.holder || task.named_holder || task.progress >= Progress::kRunning ||
          source == "broken" || NamedUsersOf(source) > 0 || !IsLive(task) || waits_for_node ||
          (source != "shared" && (running.contains(source) || IsCrowded(source)))) {
        continue;
      }
      sim_.Fail(
          "a task of " + swarm_.services[task.service_id].spec.name + " never runs on " +
              task.node_id,
          leaving.contains({source, task.node_id}) ? kGuarded : ExcuseToBlock(csi_ids_[source]));
    }
  }

  int NamedUsersOf(const std::string& name) const {
    return static_cast<int>(std::ranges::count_if(swarm_.named_tasks, [&](const auto& one) {
      const swarm::Task& task = one.second;
      return task.progress == Progress::kRunning && IsLive(task) && task.named.front().name == name;
    }));
  }

  // Each must run, unless a user that runs leaves no room for it.
  void ExpectNamedTasksRun(const std::set<std::pair<std::string, std::string>>& leaving) {
    for (const auto& [service_id, service] : swarm_.services) {
      if (!service.named || service.named->name == "broken") continue;
      const std::string& name = service.named->name;
      const auto record =
          std::ranges::find(swarm_.volumes, name, [](const auto& one) { return one.second.name; });
      if (record == swarm_.volumes.end()) return sim_.Fail(name + " is never created");
      const swarm::Volume& volume = record->second;
      const auto reaches = [&](const Swarm::Host& host) {
        return host.listed && &host != dead_ &&
               (!service.plain || host.node.id == service.only_on) &&
               core::Allows(volume.topology, storage_.zones[host.node.name]);
      };
      bool excused = std::ranges::none_of(swarm_.hosts, reaches) || IsCrowded(name) ||
                     (dead_ != nullptr && fencing_ != Fencing::kService && name == "feed");
      const auto consider = [&](const swarm::Task& other, bool writes) {
        if (other.progress != Progress::kRunning || !IsLive(other) || other.holder ||
            other.named_holder)
          return;
        excused |= other.service_id == service_id || volume.sharing == Sharing::kNone ||
                   (volume.sharing == Sharing::kOneWriter && writes && service.named->writes) ||
                   (volume.single_node && service.plain && other.node_id != service.only_on);
      };
      for (const auto& [id, other] : swarm_.tasks) {
        // Docker ignores "readonly" on a cluster mount.
        if (other.mounts.front().source == name) consider(other, /*writes=*/true);
      }
      for (const auto& [id, other] : swarm_.named_tasks) {
        if (other.named.front().name == name) consider(other, other.named.front().writes);
      }
      const bool guarded =
          std::ranges::any_of(leaving, [&](const auto& one) { return one.first == name; }) ||
          (NamedUsersOf(name) > 0 &&
           std::ranges::count(volume.publications, swarm::Phase::kUnmounting,
                              &swarm::Publication::phase) > 0);
      if (!excused)
        sim_.Fail(service.spec.name + " never runs",
                  guarded ? kGuarded : ExcuseToBlock(volume.csi_id));
    }
  }

  // Whether Swarm has given the volume to tasks on one node that its sharing does not allow side by
  // side. It would start them all, so they all have to wait.
  bool IsCrowded(const std::string& name) {
    std::set<std::string> nodes;
    for (const auto& [id, task] : swarm_.tasks) {
      const swarm::Mount& mount = task.mounts.front();
      if (mount.source != name || task.holder || task.progress != Progress::kAssigned ||
          !IsLive(task))
        continue;
      const Sharing sharing = swarm_.FindVolume(mount.volume_id)->sharing;
      const bool alone =
          sharing == Sharing::kNone || (sharing == Sharing::kOneWriter && mount.writes);
      if (alone && !nodes.insert(task.node_id).second) return true;
    }
    return false;
  }

  // On every manager, and with the plugin's error where a call fails.
  void ExpectWaitsExplained() {
    for (Swarm::Host& host : swarm_.hosts) {
      if (!host.node.manager) continue;
      const std::vector<core::Wait> waits = host.machine->shim()->Describe().waits;
      std::map<std::string, swarm::Task> all = swarm_.tasks;
      all.insert(swarm_.named_tasks.begin(), swarm_.named_tasks.end());
      for (const auto& [id, task] : all) {
        if (task.holder || task.named_holder || task.slot < 0 ||
            task.progress >= Progress::kRunning || !task.wanted ||
            sim_.Now() - swarm_.made.at(id) < absl::Seconds(20))
          continue;
        const std::string& service = swarm_.services[task.service_id].spec.name;
        if (std::ranges::find(waits, service, &core::Wait::service) == waits.end()) {
          sim_.Fail(service + " waits unexplained on " + host.node.name);
        }
      }
      for (const core::Wait& wait : waits) {
        if (wait.volume == "broken" && wait.cause == "mount" && wait.stuck && wait.error.empty()) {
          sim_.Fail(wait.task + " waits unexplained: " + wait.text);
        }
      }
    }
  }

  void RemoveIf(const std::function<bool(const Swarm::Service&)>& is_meant) {
    for (int index = static_cast<int>(own_.size()) - 1; index >= 0; --index) {
      if (is_meant(swarm_.services[own_[index]])) Remove(index);
    }
  }

  std::string CsiIdOf(const core::Wait& wait) const {
    for (const auto& [id, volume] : swarm_.volumes) {
      if (volume.name == wait.volume) return volume.csi_id;
    }
    return "";
  }

  Advisee AsAdvisee() {
    using Wait = core::Wait;
    const auto is_broken = [this](const Wait& wait) {
      return storage_.broken.contains(CsiIdOf(wait)) && !wait.error.empty();
    };
    const auto uses = [](const Wait& wait, const Swarm::Service& service) {
      return service.spec.name.starts_with(wait.volume + "-");
    };
    const auto has_rival = [=, this](const Wait& wait) {
      return std::ranges::any_of(own_, [&](const std::string& id) {
        const Swarm::Service& service = swarm_.services[id];
        return uses(wait, service) && (service.spec.name != wait.service || service.spec.global);
      });
    };
    const auto is_elsewhere = [this](const Wait& wait) {
      return wait.volume == "zonal" ? storage_.zones[wait.node] != kZone : !wait.node.empty();
    };
    const auto is_withheld = [this](const Wait& wait) {
      return std::ranges::any_of(swarm_.volumes, [&](const auto& one) {
        return one.second.name == wait.volume && swarm_.Withholds(one.first);
      });
    };
    const auto restart_leader = [this](const Wait&, const auto&) { swarm_.Elect(*swarm_.leader); };
    const auto stop_user = [this](const Wait&, const std::string& name) {
      const auto container = swarm_.named_tasks.find(name);
      const std::string id =
          container == swarm_.named_tasks.end() ? "" : container->second.service_id;
      RemoveIf(
          [&](const auto& service) { return service.spec.name == name || service.spec.id == id; });
    };
    const auto stop_waiter = [=](const Wait& wait, const auto&) { stop_user(wait, wait.service); };
    const auto keep_off = [this](const Wait& wait, const std::string& node_id) {
      for (const std::string& id : own_) {
        if (swarm_.services[id].spec.name == wait.service) swarm_.Exclude(id, node_id);
      }
    };
    const auto keep_one = [=](const Wait& wait, const auto&) { keep_off(wait, "id-" + wait.node); };
    const auto release = [this](const Wait& wait, const std::string& node) {
      swarm_.leader->machine->shim()->Release({CsiIdOf(wait), node});
    };
    return {.waits = [this] { return swarm_.leader->machine->shim()->Describe().waits; },
            .causes = {{"attach", is_broken},
                       {"mount", is_broken},
                       {"busy", has_rival},
                       {"topology", is_elsewhere},
                       {"availability", is_withheld},
                       {"node-down",
                        [this](const Wait& wait) {
                          return dead_ != nullptr &&
                                 absl::StrContains(wait.text, "node " + dead_->node.name + " ");
                        }}},
            .remedies = {{"^mend what the error names",
                          [this](const Wait& wait, const auto&) {
                            storage_.broken.erase(CsiIdOf(wait));
                          }},
                         {"^stop ([a-z0-9-]+),", stop_user},
                         {"^run only one task of ([a-z0-9-]+),", keep_one},
                         {"^stop this volume's services", stop_waiter},
                         {"^stop (all but one|one of the writers)", stop_waiter},
                         {"--constraint-add 'node.id!=([^']*)'", keep_off},
                         {"^restart dockerd on the leader", restart_leader},
                         {"release --node-gone (.*)", release}},
            .excuse = [this](const Wait& wait) { return ExcuseToBlock(CsiIdOf(wait)); },
            .patience = absl::Minutes(3) + storage_.kind.backlog()};
  }

  std::string ExcuseToBlock(const std::string& csi_id) {
    const auto is_unreserved = [&](const auto& entry) {
      const swarm::Task& task = entry.second;
      return task.progress == Progress::kRunning &&
             !swarm_.Reserves(task.mounts.front().volume_id, task.node_id);
    };
    if (old_scheduler_ && std::ranges::any_of(swarm_.tasks, is_unreserved)) return kSpared;
    return storage_.ExcuseToBlock(csi_id);
  }

  void ExpectAllCreated() {
    for (const auto& [id, service] : swarm_.services) sim_.Fail(service.spec.name + " is left");
    for (const auto& [id, query] : swarm_.queries) sim_.Fail(id + " is left");
    for (const auto& [id, failover] : swarm_.failovers) {
      if (!failover.over()) sim_.Fail(id + " is not over", ExcuseToBlock(failover.volume_id));
    }
    for (const auto& [id, saved] : swarm_.saved)
      sim_.Fail("the saved record of " + saved.name + " is left");
    for (const std::string& disk : kept_) {
      if (!storage_.disks.contains(disk)) sim_.Fail(disk + " was to be kept");
    }
    for (const auto& [id, claim] : swarm_.claims) sim_.Fail(id + " is left");
    for (const auto& [id, volume] : swarm_.volumes) {
      if (volume.name == kNewName)
        csi_ids_[kNewName] = swarm_.first_disks.emplace(kNewName, volume.csi_id).first->second;
    }
    if (swarm_.volumes.size() != csi_ids_.size()) sim_.Fail("a volume is lost, or left over");
    for (const auto& [id, volume] : swarm_.volumes) {
      if (volume.csi_id != csi_ids_[volume.name]) sim_.Fail(volume.name + " has lost its data");
      if (volume.availability != swarm::Availability::kActive)
        sim_.Fail(volume.name + " is paused");
      const std::string excuse = ExcuseToBlock(volume.csi_id);
      if (!volume.publications.empty())
        sim_.Fail(volume.name + " is still in use on " + volume.publications.front().node_id,
                  excuse);
      if (const std::string held = storage_.Held(volume.csi_id); !held.empty()) {
        sim_.Fail(volume.name + " is unused, but " + held,
                  excuse.empty() ? storage_.ExcuseToKeep(volume.csi_id) : excuse);
      }
    }
  }

  Sim& sim_;
  const bool named_;  // Most services have named volumes.
  const Fencing fencing_;
  Storage storage_;
  const bool old_scheduler_;
  Swarm swarm_;
  const bool steady_;
  std::map<std::string, std::string> csi_ids_;
  std::vector<std::string> own_;
  std::set<const Swarm::Host*> broken_;
  Swarm::Host* dead_ = nullptr;  // It stays off until its tasks should run elsewhere.
  std::set<std::string> kept_;
  std::string restoring_;
};

Run Operating(const core::Policy& policy) {
  return [policy](Sim& sim) { Operator(sim, policy).Run(); };
}

constexpr core::Mode kOff = core::Mode::kOff;

const Caps kCaps = {{kNoLease, 20}, {kLostRecords, 2}, {kFalseError, 2},        {kHiddenMounts, 2},
                    {kGuarded, 2},  {kSpared, 2},      {kBesideStoppingUser, 2}};

void ExpectCaught(const core::Repairs& repairs, const std::string& reason) {
  sim::ExpectCaught(Operating({.repairs = repairs}), Operating({}), reason);
}

TEST(Swarm, EveryVolumeReturnsToCreated) { ExpectNoFailure(Operating({}), 2'000'000, kCaps); }

Run FailingOver(Fencing fencing, size_t* failovers = nullptr) {
  return [=](Sim& sim) {
    const size_t made = Operator(sim, PolicyFor(fencing), fencing).Run();
    if (failovers != nullptr) *failovers += made;
  };
}

void ExpectFailovers(Fencing fencing) {
  size_t failovers = 0;
  ExpectNoFailure(FailingOver(fencing, &failovers), 3'700'000, kCaps);
  std::cout << failovers << " failovers\n";
  if (std::getenv("SEED") == nullptr) EXPECT_GT(failovers, 20);
}

TEST(Swarm, FailsOverByDetach) { ExpectFailovers(Fencing::kDetach); }
TEST(Swarm, FailsOverByFenceService) { ExpectFailovers(Fencing::kService); }

Run WithNamedVolumes(Fencing fencing, const core::Policy& policy) {
  return [=](Sim& sim) { Operator(sim, policy, fencing, /*named=*/true).Run(); };
}

TEST(Swarm, LendsNamedVolumes) {
  ExpectNoFailure(WithNamedVolumes(Fencing::kNone, {}), 2'000'000, kCaps);
}

void ExpectNamedFailovers(Fencing fencing) {
  ExpectNoFailure(WithNamedVolumes(fencing, PolicyFor(fencing)), 1'500'000, kCaps);
}

TEST(Swarm, FailsNamedVolumesOverByDetach) { ExpectNamedFailovers(Fencing::kDetach); }
TEST(Swarm, FailsNamedVolumesOverByFenceService) { ExpectNamedFailovers(Fencing::kService); }

TEST(SwarmWithout, GuardForNamedVolumes) {
  sim::ExpectCaught(WithNamedVolumes(Fencing::kNone, {.repairs = {.guard = kOff}}),
                    WithNamedVolumes(Fencing::kNone, {}), "takes it from its user|two writers");
}

TEST(SwarmWithout, DetachThatFences) {
  sim::ExpectCaught(FailingOver(Fencing::kFalseDetach), FailingOver(Fencing::kDetach),
                    "two writers");
}
TEST(SwarmWithout, ServiceThatFences) {
  sim::ExpectCaught(FailingOver(Fencing::kFalseService), FailingOver(Fencing::kService),
                    "two writers|takes it from");
}
TEST(SwarmWithout, Unstage) { ExpectCaught({.unstage = kOff}, "out of order"); }
TEST(SwarmWithout, Detach) { ExpectCaught({.detach = kOff}, "still in use|but attached"); }
TEST(SwarmWithout, Attach) { ExpectCaught({.attach = kOff}, "never runs"); }
TEST(SwarmWithout, Holders) { ExpectCaught({.holders = kOff}, "never runs"); }
TEST(SwarmWithout, Wake) { ExpectCaught({.wake = kOff}, "still in use"); }
TEST(SwarmWithout, Replace) { ExpectCaught({.replace = kOff}, "still in use"); }
TEST(SwarmWithout, Placement) { ExpectCaught({.placement = kOff}, "zonal.* never runs"); }
TEST(SwarmWithout, SettlingLostSnapshots) {
  sim::ExpectCaught(Operating({.settle_time = absl::ZeroDuration()}), Operating({}),
                    "is left in the storage");
}
TEST(SwarmWithout, Topology) {
  sim::ExpectCaught(Operating({.ignore_topology = true}), Operating({}),
                    "outside the volume's topology");
}
TEST(SwarmWithout, Query) { ExpectCaught({.query = kOff}, "waits unexplained"); }
TEST(SwarmWithout, Guard) { ExpectCaught({.guard = kOff}, "takes it from its user"); }

}  // namespace
}  // namespace shim::sim
