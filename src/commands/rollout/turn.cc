#include "commands/rollout/turn.h"

#include <absl/strings/str_join.h>

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::rollout {
namespace {

// Swarm asks each node for its plugins every 20 s.
constexpr absl::Duration kAnnouncePatience = absl::Seconds(45);
constexpr absl::Duration kInterruptedPatience = absl::Seconds(25);

int Total(const std::map<std::string, int>& by_node) {
  int total = 0;
  for (const auto& [node, count] : by_node) total += count;
  return total;
}

// How many tasks a good swap lets a service have again, which ran `before` of them.
int64_t Expected(const http::Json& service, int64_t before, bool undo) {
  // Swarm replaces no such task after a drain. Without the shim, a global task gets no volume.
  if (http::Text(service, {"Spec", "TaskTemplate", "RestartPolicy", "Condition"}) == "none" ||
      (undo && http::At(service, {"Spec", "Mode", "Global"}).is_object())) {
    return 0;
  }
  const http::Json& replicas = http::At(service, {"Spec", "Mode", "Replicated", "Replicas"});
  return replicas.is_number() ? std::min(before, http::Number(replicas)) : before;
}

struct Turn {
  absl::StatusOr<State> Run() {
    RETURN_IF_ERROR(cluster.Retry([&] { return NoteVolumes(); }));
    ASSIGN_OR_RETURN(const Job begin, Job::StartWaiting(cluster, node, pull, kBegin));
    ASSIGN_OR_RETURN(const Job keep, Job::StartWaiting(cluster, node, pull, kKeep));
    ASSIGN_OR_RETURN(const Job recall, Job::StartWaiting(cluster, node, pull, kRecall));
    ASSIGN_OR_RETURN(const Job end, Job::StartWaiting(cluster, node, pull, kEnd));
    ASSIGN_OR_RETURN(Job swap, Job::Start(cluster, node, pull, order));
    RETURN_IF_ERROR(cluster.SetAvailability(node.id, "active"));
    for (const Job* job : {&begin, &keep, &recall, &end, &std::as_const(swap)})
      RETURN_IF_ERROR(job->AwaitAssigned());
    RETURN_IF_ERROR(Pause());
    for (const Job* job : {&begin, &keep, &recall, &end}) RETURN_IF_ERROR(job->AwaitRunning());

    // The check has shown what it says up to here.
    ASSIGN_OR_RETURN(const Report report, Settle(swap.AwaitReport([](const std::string&) {})));
    if (report.state == State::kReady) {
      RETURN_IF_ERROR(MoveUsersOff());
      if (order.bare) RETURN_IF_ERROR(AwaitReleased());
      Say("swapping the plugin");
      RETURN_IF_ERROR(cluster.SetSwapping(node.id, moved));
      RETURN_IF_ERROR(Signal(begin, swap));
    }
    const bool swapped = report.state == State::kReady || report.state == State::kUnchecked;
    if (swapped) {
      const absl::Status works = AwaitWorking();
      if (absl::IsDeadlineExceeded(works)) {
        Say(base::Why(works) + ", so the swap is taken back");
        interrupts = Cluster::Interrupts::kIgnore;
        RETURN_IF_ERROR(Pause());
        RETURN_IF_ERROR(MoveUsersOff());
        RETURN_IF_ERROR(Signal(recall, swap));
      }
      RETURN_IF_ERROR(works);
      RETURN_IF_ERROR(Signal(keep, swap));
    }
    RETURN_IF_ERROR(cluster.RemoveJobs());
    RETURN_IF_ERROR(cluster.GiveBack(node.id));
    return swapped ? State::kAsAsked : report.state;
  }

  absl::Status Pause() const {
    return cluster.SetAvailability(node.id, was_drained ? "drain" : "pause");
  }

  // The node cannot be given back while its plugin is disabled, so Ctrl-C has to wait.
  absl::Status Signal(const Job& waiting, Job& swap) const {
    RETURN_IF_ERROR(waiting.Remove());
    const auto say = [&](const std::string& line) { Say(line); };
    return Settle(swap.AwaitReport(say, Cluster::Interrupts::kIgnore)).status();
  }

  // Only a report shows that a swap has ended.
  absl::StatusOr<Report> Settle(absl::StatusOr<Report> report) const {
    if (report.ok() ? report->state != State::kUnchecked
                    : absl::IsFailedPrecondition(report.status()))
      RETURN_IF_ERROR(cluster.SetSwapping(node.id, std::nullopt));
    return report;
  }

  // Ctrl-C only shortens the wait, because the node would otherwise be left paused.
  absl::Status AwaitWorking() {
    const auto await = [&]() -> absl::Status {
      RETURN_IF_ERROR(AwaitAnnounced());
      RepeatDetaches();
      return AwaitServices();
    };
    if (absl::Status works = await(); !absl::IsCancelled(works)) return works;
    Say("interrupted; it keeps the new plugin only if that works within " +
        absl::FormatDuration(kInterruptedPatience));
    interrupts = Cluster::Interrupts::kIgnore;
    patience = kInterruptedPatience;
    return await();
  }

  void Say(const std::string& line) const { console.Say(node.name + ": " + line); }

  absl::Status NoteVolumes() {
    ASSIGN_OR_RETURN(const swarm::Cluster store, cluster.Poll());
    for (const swarm::Volume& volume : *store.volumes) {
      if (volume.ours && volume.On(node.id) != nullptr) order.volumes[volume.id] = volume.csi_id;
    }
    return absl::OkStatus();
  }

  // The services with a task on the node that has one of the plugin's volumes: their names, and in
  // `ids` their IDs.
  absl::StatusOr<std::string> Users(std::set<std::string>* ids = nullptr) {
    ASSIGN_OR_RETURN(const swarm::Cluster store, cluster.Poll());
    const auto is_ours = [&](const swarm::Mount& mount) {
      const auto volume = std::ranges::find(*store.volumes, mount.volume_id, &swarm::Volume::id);
      return volume != store.volumes->end() && volume->ours;
    };
    std::set<std::string> names;
    for (const swarm::Task& task : *store.tasks) {
      if (task.node_id != node.id || task.progress == swarm::Progress::kEnded ||
          task.progress == swarm::Progress::kWaiting ||
          (task.named.empty() && std::ranges::none_of(task.mounts, is_ours)))
        continue;
      if (ids != nullptr) ids->insert(task.service_id);
      const auto service = std::ranges::find(*store.services, task.service_id, &swarm::Service::id);
      names.insert(task.holder || task.named_holder   ? "the shim's holders"
                   : service == store.services->end() ? task.service_id
                                                      : service->name);
    }
    return absl::StrJoin(names, ", ");
  }

  // A node without users is only paused, so that its other tasks go on.
  absl::Status MoveUsersOff() {
    std::string users;
    RETURN_IF_ERROR(cluster.Retry([&]() -> absl::Status {
      std::set<std::string> ids;
      ASSIGN_OR_RETURN(users, Users(&ids));
      ASSIGN_OR_RETURN(const Running running, cluster.RunningTasks());
      for (const auto& [service, by_node] : running) {
        if (ids.contains(service) && by_node.contains(node.id)) moved[service] = Total(by_node);
      }
      return absl::OkStatus();
    }));
    if (users.empty()) return absl::OkStatus();
    Say("draining it, to move " + users);
    RETURN_IF_ERROR(cluster.SetAvailability(node.id, "drain"));
    const Cluster::Look look = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(const std::string left, Users());
      return left.empty() ? "" : left + " to stop there";
    };
    return cluster.Await(look, interrupts);
  }

  // The job unpublishes what is left, which is safe only once Swarm gives no task those mounts.
  absl::Status AwaitReleased() {
    const Cluster::Look look = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(const swarm::Cluster store, cluster.Poll());
      for (const swarm::Volume& volume : *store.volumes) {
        const swarm::Publication* mark = volume.On(node.id);
        if (volume.ours && mark != nullptr && mark->phase == swarm::Phase::kInUse)
          return "Swarm to release the volume " + volume.name + " there";
      }
      return "";
    };
    return cluster.Await(look, interrupts);
  }

  // Swarm drops a node's CSI ID if it asks while the plugin is disabled.
  absl::Status AwaitAnnounced() const {
    if (node.csi_id.empty()) return absl::OkStatus();
    const Cluster::Look look = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(const Node now, cluster.NodeWith(node.id));
      return now.csi_id.empty() ? "Swarm to reach the new plugin" : "";
    };
    return cluster.Await(look, interrupts, std::min(patience, kAnnouncePatience));
  }

  // A volume that was stuck is unstaged now, but Swarm's next try may be ten minutes away.
  void RepeatDetaches() {
    const absl::StatusOr<swarm::Cluster> store = cluster.Poll();
    if (!store.ok()) return;
    for (const swarm::Volume& volume : *store->volumes) {
      const swarm::Publication* mark = volume.On(node.id);
      if (volume.ours && mark != nullptr && mark->phase == core::Claim::Phase::kDetaching)
        cluster.Touch(volume).IgnoreError();
    }
  }

  // Even a node that was paused takes back the tasks that can run nowhere else.
  absl::Status AwaitServices() {
    if (moved.empty() || was_drained) return absl::OkStatus();
    Say("waiting for its services to run again");
    RETURN_IF_ERROR(cluster.SetAvailability(node.id, "active"));
    const Cluster::Look look = [&]() -> absl::StatusOr<std::string> {
      ASSIGN_OR_RETURN(const http::Json services, cluster.docker().Get("/services"));
      ASSIGN_OR_RETURN(Running running, cluster.RunningTasks());
      for (const http::Json& service : http::Items(services)) {
        const std::string id = http::Text(service, {"ID"});
        if (moved.contains(id) && Total(running[id]) < Expected(service, moved[id], order.undo))
          return http::Text(service, {"Spec", "Name"}) + " to run again";
      }
      return "";
    };
    return cluster.Await(look, interrupts, patience);
  }

  Cluster& cluster;
  const Node& node;
  const Job::Pull& pull;
  Order order;
  const wrap::Console& console;
  const bool was_drained = node.operators_availability == "drain";
  Moved moved = node.moved;
  Cluster::Interrupts interrupts = Cluster::Interrupts::kHeed;
  absl::Duration patience = absl::InfiniteDuration();  // With the new plugin.
};

}  // namespace

absl::StatusOr<State> SwapNode(Cluster& cluster, const Node& node, const Job::Pull& pull,
                               Order order, const wrap::Console& console) {
  order.swap = true;
  return Turn{cluster, node, pull, std::move(order), console}.Run();
}

}  // namespace shim::rollout
