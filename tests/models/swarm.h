#pragma once

#include <deque>

#include "engines/swarm/engine.h"
#include "models/machine.h"

namespace shim::sim {

inline constexpr char kBesideStoppingUser[] =
    "Swarm started a cluster volume's task without a call, while a named user was stopping";

// Docker Swarm with its faults: its store, orchestrator and scheduler (swarm.cc), its volume
// manager and agents (swarm_calls.cc), its API (swarm_api.cc), and the tasks and containers that
// have named volumes (swarm_named.cc).
class Swarm {
 public:
  struct Options {
    bool old_scheduler = false;  // As in Docker 23 and 24.
    bool api = true;
    core::Policy policy;
  };
  struct Container {
    enum Phase : uint8_t { kCreated, kStarting, kRunning };  // It has its mount from kStarting on.
    std::string volume_id;
    Phase phase = kCreated;
    std::string source;  // Of its mount.
  };
  struct NamedContainer {
    swarm::NamedMount mount;
    bool is_task = true;
    Container::Phase phase = Container::kCreated;  // It waits for its mount while it is kStarting.
    // These are set once it runs.
    std::string source;
    swarm::Volume record;
  };
  // From a container's creation to its mount, and from there to being listed as running.
  struct StartTimes {
    absl::Duration to_mount;
    absl::Duration to_run;
  };
  struct Host {
    swarm::Node node;
    std::unique_ptr<Machine> machine;
    bool listed = true;
    bool cut_off = false;
    bool has_image = false;       // The holders'.
    absl::Duration api_delay;     // Before each request to the cluster takes effect.
    bool loses_reports = false;   // Its next report of an unmount is overwritten.
    bool reports_hang = false;    // Until its dockerd restarts.
    bool mounts_again = false;    // After its next unpublish, for a record that was overwritten.
    bool known_to_leader = true;  // By its CSI ID.
    // The agent's memory, which a restart loses.
    std::set<std::string> published;
    std::set<std::string> known;
    // These last until it connects anew: the volumes that it has reported unmounted, and those that
    // it is to mount once more.
    std::set<std::string> reported;
    std::set<std::string> repeats;
    // The tasks that have started, and those that have ended, while its reports hang.
    std::set<std::string> unreported_starts;
    std::set<std::string> unreported_ends;
    int sessions = 0;
    absl::Time back = absl::InfinitePast();  // When it last ceased to be down.
    // As a leader that is cut off, it answers from its own store for a while.
    std::optional<swarm::Cluster> stale;
    std::map<std::string, Container> containers;  // By task.
    std::map<std::string, NamedContainer> named_containers;
    // Without a swarm, the shim has its own store. Services then stand for restart policies.
    bool standalone = false;
    std::map<std::string, swarm::Volume> own_volumes;

    bool reachable() const { return machine->powered() && !machine->paused() && !cut_off; }
  };
  struct Service {
    swarm::Service spec;
    swarm::Mount mount;
    std::string only_on;
    std::set<std::string> avoided;  // The nodes that a shim has constrained it against.
    bool rejected = false;          // By its node, as a holder on a network that has not come back.
    std::optional<swarm::NamedMount> named;  // In place of `mount`.
    bool plain = false;  // A container on `only_on` that Swarm knows nothing of.
    absl::Time steered;
    std::set<std::string> excluded;  // The nodes that the operator has constrained it against.
  };

  Swarm(Sim& sim, Storage& storage, Options options);

  // What an operator does.
  Host& AddNode(const std::string& name, bool manager);
  void RemoveNode(Host& host);
  void Drain(Host& host, bool drained);
  std::string CreateVolume(swarm::Volume volume, core::Provision provision = {});
  void DeleteVolume(const std::string& id);
  std::string CreateService(Service service);
  void RemoveService(const std::string& id);
  void ReplaceTasks(const std::string& service_id);
  void Exclude(const std::string& service_id, const std::string& node_id);

  // What befalls it. A leader that is elected again starts afresh too.
  void Elect(Host& host);
  void Connect();  // The leader to its plugin, as it does for its first create.
  void PowerOff(Host& host);
  void PowerOn(Host& host);
  void MarkDown(Host& host);
  void CutOff(Host& host, bool cut_off);
  void Pause(Host& host, bool paused);
  void HangReports(Host& host, bool hang);
  bool HasLeader() const { return leader->reachable(); }

  swarm::Cluster Lists() const;
  // Whether the scheduler counts a task that has that volume on that node.
  bool Reserves(const std::string& volume_id, const std::string& node_id) const;
  bool Withholds(const std::string& volume_id) const { return withheld_.contains(volume_id); }
  swarm::Volume* FindVolume(const std::string& id);
  Host* FindHost(const std::string& node_id);
  // Tells the scheduler, the volume manager and the agents.
  void Changed() { changed_.Notify(); }
  std::string NewId(const std::string& kind) { return kind + std::to_string(++ids_[kind]); }

  std::list<Host> hosts;
  Host* leader = nullptr;
  std::map<std::string, swarm::Volume> volumes;
  std::map<std::string, Service> services;
  std::map<std::string, swarm::Task> tasks;
  std::map<std::string, swarm::Task> named_tasks;
  std::map<std::string, swarm::ContainerClaim> claims;
  std::map<std::string, swarm::Saved> saved;
  std::map<std::string, swarm::Disk> disks;
  std::map<std::string, swarm::VolumeSnapshot> snapshots;
  std::map<std::string, swarm::Query> queries;  // By service. A worker's `answer` is its log.
  std::map<std::string, int> queries_made;      // By service. Each has a container with a new ID.
  std::map<std::string, swarm::Handover> handovers;
  std::map<std::string, core::Failover> failovers;
  std::map<std::string, std::string> first_disks;  // By name: what its first container got.
  std::map<std::string, absl::Time> made;          // By task: when, by no host's clock.
  std::set<std::string>
      bare;  // The volumes from before the shim, whose contexts have none of its keys.
  // Scenarios set these.
  absl::Status api_trouble;
  std::string unlisted;  // The lists leave out this volume or node, or this service's tasks.
  std::optional<StartTimes> slow_starts;

 private:
  friend class SwarmApi;
  swarm::Apis ApisOf(Host& host);

  async::Task<> Control();
  async::Task<> NoticeSilence(Host& host);
  async::Task<> StepDown(Host& host);
  async::Task<> Redescribe(Host& host);
  void Reconnect(Host& host);
  bool Orchestrate();
  bool Schedule();
  swarm::Volume* ChooseVolume(const swarm::Task& task, const Host& host);
  void Assign(swarm::Task& task, const Host& host, swarm::Volume& volume);
  using Places = std::set<std::pair<std::string, std::string>>;  // Each a volume and a node.
  bool FreeVolumes(const Places& chosen_in_vain);

  async::Task<> ManageVolumes();
  async::Task<bool> Handle(swarm::Volume volume);
  async::Task<> RunAgent(Host& host);
  async::Task<bool> Mount(Host& host, swarm::Volume volume, swarm::Publication publication);
  async::Task<> RunTasks(Host& host);
  async::Task<> StartSlowly(Host& host, std::string task_id, StartTimes times);
  bool TakeMount(Host& host, swarm::Task& task);
  void Run(Host& host, swarm::Task& task);
  // The task that runs, and may not have the volume together with that one.
  const swarm::Task* RivalOf(const swarm::Task& task) const;
  const swarm::Volume& RecordOf(const std::string& id) const {
    return volumes.contains(id) ? volumes.at(id) : removed_.at(id);
  }
  void CheckSharing(const swarm::Task& started);
  async::Task<> ExpectStopped(std::string task_id, std::string why);
  void End(Host& host, swarm::Task& task);

  // Tells each task of either kind to stop, if `is_meant` says so.
  void StopTasks(const std::function<bool(const swarm::Task&)>& is_meant);
  bool IsPlain(const swarm::Task& task) const { return task.slot < 0; }
  bool OrchestrateNamed();
  Host* ChooseNode(const Service& service);
  async::Task<> RunNamedTask(Host& host, std::string task_id);
  async::Task<absl::Status> Prepare(Host& host, std::string task_id);
  async::Task<absl::Status> Start(Host& host, std::string task_id);
  void CheckNamedSharing(const Host& host, const std::string& id, const swarm::Volume& record,
                         bool writes);
  absl::Status KillNamed(Host& host, const std::string& id);

  Sim& sim_;
  Storage& storage_;
  const Options options_;
  async::Signal changed_;
  std::map<std::string, int> ids_;
  // By service. A container keeps them when its service is removed.
  std::map<std::string, std::optional<swarm::NamedHolder>> holder_labels_;
  std::map<std::string, std::deque<absl::Time>> failures_;  // By service and node.
  std::set<std::string> reserving_;                         // The tasks that the scheduler counts.
  std::set<std::string> deleted_;  // By a new leader, of removed services. They may run on.
  std::map<std::string, absl::Time> restart_at_;  // By the service and node of a task that died.
  // The tasks whose node had the volume already.
  std::set<std::string> joined_;
  std::map<std::string, swarm::Volume> removed_;  // The records that tasks may still have.
  std::map<std::string, swarm::Volume> specs_;    // Of saved records.
  std::set<std::string>
      withheld_;  // Volumes that were not active when the scheduler first saw them.
  bool connected_ = false;
  int term_ = 0;
  int updates_ = 0;  // Of services by the operator, and of nodes that connect anew.
  // Of a volume whose call was told to try again. Any update of the volume ends the pause.
  struct Backoff {
    absl::Time until;
    absl::Duration length;
    int64_t version = 0;
  };
  std::map<std::string, Backoff> pauses_;
  std::map<std::string, core::Context> contexts_;      // The publish contexts, by volume and node.
  std::map<std::string, core::Provision> provisions_;  // By volume.
  std::set<std::string> deleting_;
  std::set<std::string> shared_;  // The tasks that have run beside one that they may not.
  int64_t index_ = 0;             // Raft's.
};

}  // namespace shim::sim
