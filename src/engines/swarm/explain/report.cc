#include "engines/swarm/explain/report.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "core/model/report.h"
#include "engines/swarm/disks/snapshots.h"
#include "engines/swarm/explain/named.h"
#include "engines/swarm/failover/outages.h"
#include "engines/swarm/queries/queries.h"
#include "engines/swarm/repairs/pending_attaches.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

// Longer than a container's usual time to stop, and the unmount after it.
constexpr absl::Duration kUsualWait = absl::Seconds(20);

// In the words of proto/admin.proto. Empty if it has told all that it knows.
std::string Silence(const Node& node, const absl::StatusOr<const NodeAnswer*>& answer) {
  if (!node.up) return "down";
  if (answer.ok()) return "";
  if (node.csi_id.empty()) return "no-plugin";
  return node.active || node.manager ? "no-answer" : "drained";
}

void AddTold(const Node& node, const VolumeAnswer& told, core::Report& report) {
  auto row = std::ranges::find_if(
      report.volumes, [&](const core::VolumeReport& one) { return one.volume.id == told.id; });
  // After `docker volume rm --force`, only the node knows of it.
  if (row == report.volumes.end() && told.steps.empty()) return;
  if (row == report.volumes.end()) row = report.volumes.insert(row, {.volume = {.id = told.id}});
  row->steps_elsewhere[node.id] = told.steps;
  for (const core::SickMount& sick : told.sick_mounts)
    row->sick_mounts.emplace_back(sick).node = node.id;
  if (told.usage && (!row->usage || !row->usage->bytes)) {
    row->usage = told.usage;
    row->usage_node = node.id;
  }
  if (told.last_error.empty() || told.last_error_time <= row->last_error_time) return;
  row->last_error = "on " + node.name + ", " + told.last_error;
  row->last_error_time = told.last_error_time;
}

// Adds to a manager's report what the other nodes have answered, and why the rest have not.
void AddAnswers(const ClusterView& view, const Queries& queries, core::Report& report) {
  for (core::NodeReport& row : report.nodes) {
    const Node& node = *view.FindNode(row.engine_id);
    const absl::StatusOr<const NodeAnswer*> answer = queries.AnswerOf(node);
    row.unanswered = Silence(node, answer);
    if (!row.unanswered.empty()) continue;
    const NodeAnswer& told = **answer;
    row.shim_version = told.version;
    if (told.topology) row.topology = core::TopologyText({*told.topology});
    if (row.self) continue;
    for (const VolumeAnswer& volume : told.volumes) AddTold(node, volume, report);
    for (const core::Notice& notice : told.notices) {
      // Every manager reads these from the same store.
      if (notice.topic == core::kBackupTopic || notice.topic == core::kUnfinishedTopic) continue;
      report.notices.push_back({notice.topic, "on " + node.name + ", " + notice.text, notice.remedy,
                                node.name, notice.problem});
    }
  }
}

// A holder stands for the task that it keeps the volume for.
std::string RemedyFor(const ClusterView& view, const Volume& volume, const Task& task) {
  if (!task.container.empty())
    return "to free it, stop that container: docker stop " + base::Quoted(task.container);
  std::string service = task.holder || task.named_holder ? "" : view.ServiceOf(task);
  for (const Use& use : view.UsesOf(volume.id)) {
    if (task.holder && service.empty() && !use.task->holder && use.task->node_id == task.node_id)
      service = view.ServiceOf(*use.task);
  }
  if (service.empty()) return "none needed: it ends by itself";
  return "to free it, scale down or remove their service: docker service rm " + service;
}

// Swarm publishes a volume again only after it has unpublished it, and does not do that while a
// task could have it on that node, even if the volume is drained.
std::string RemedyForSickMount(const std::string& csi_id, const std::string& node_id) {
  const std::string node = base::Quoted(node_id);
  const std::string set = "docker node update " + node + " --availability ";
  return "drain that node for a moment, from a manager: " + set + "drain && csi-shim wait --node " +
         node + " " + base::Quoted(csi_id) + " && " + set + "active";
}

void AddUsers(const core::Ledger& ledger, const ClusterView& view, const Volume& volume,
              core::VolumeReport& report) {
  int own = 0;
  for (const Use& use : view.UsesOf(volume.id)) {
    std::vector<const Task*> tasks = view.UsersBehind(*use.task);
    if (tasks.empty()) tasks = {use.task};
    for (const Task* task : tasks) {
      // Removing a holder frees nothing, so the user's own tasks come first.
      report.users.insert(
          task->holder ? report.users.end() : report.users.begin() + own++,
          {view.NameOf(*task), NodeName(ledger, view, task->node_id),
           task->wanted ? task->state : "stopping", core::Stamps(ledger).Convert(task->since),
           RemedyFor(view, volume, *task)});
    }
  }
}

// The ledger has only this node's mounts, and attachments that it may have heard of long ago.
void AddSteps(const core::Ledger& ledger, const ClusterView& view, const Volume& volume,
              core::VolumeReport& report) {
  std::set<std::string> csi_nodes;
  for (const Publication& publication : volume.publications) {
    const std::string csi_node = CsiIdOf(ledger, view, publication.node_id);
    // The volume has left that node, and a user has it elsewhere.
    if ((view.FindNode(publication.node_id) == nullptr ||
         view.IsFenced(volume.id, publication.node_id)) &&
        std::ranges::any_of(view.UsesOf(volume.id),
                            [](const Use& use) { return use.task->has_started(); })) {
      continue;
    }
    csi_nodes.insert(csi_node);
    // A task that was moved away leaves this mark for as long as the volume is used elsewhere.
    if ((publication.phase == Phase::kAttaching ||
         view.ReachOf(volume, publication.node_id) == Reach::kNo) &&
        view.UserOn(volume.id, publication.node_id) == nullptr && !view.UsesOf(volume.id).empty() &&
        ledger.Find(volume.csi_id, core::Level::kAttached, csi_node) == nullptr) {
      continue;
    }
    const std::string node = NodeName(ledger, view, publication.node_id);
    report.claims.push_back({publication.node_id, publication.phase});
    if (IsNotedDetached(ledger, volume, publication.node_id)) {
      report.outlook.push_back({"replace", "it is detached from " + node +
                                               ", but Swarm calls it \"in use\" until its record "
                                               "is replaced, which waits until no task uses it"});
    }
  }
  // A new record does not name the node of a failover that has lost its proof.
  for (const Node* node : AwayNodesOf(view, volume)) {
    if (volume.On(node->id) == nullptr && view.FindFailover(volume.csi_id, node->id) != nullptr)
      report.claims.push_back({node->id, Phase::kDetaching});
  }
  if (view.leads()) return;
  std::erase_if(report.volume.steps, [&](const core::Step& step) {
    return step.level == core::Level::kAttached && !csi_nodes.contains(step.place);
  });
}

// Docker drops the flag, and all tasks on a node share one mount, so the shim cannot set it either.
void AddWritableMounts(const ClusterView& view, const Volume& volume, core::Report& report) {
  std::set<std::string> names;
  for (const Use& use : view.UsesOf(volume.id)) {
    const Service* service = view.FindService(use.task->service_id);
    if (!use.writes && !use.task->holder && !use.task->named_holder && service != nullptr &&
        !service->never_writes && volume.sharing != Sharing::kReadOnly) {
      names.insert(service->name);
    }
  }
  for (const std::string& name : names) {
    report.remarks.push_back(
        {{.topic = "read-only",
          .text = absl::StrCat("the service ", name, " mounts ", volume.name,
                               " read-only, but Docker ignores that, so it can write there"),
          .remedy = absl::StrCat("run it as a user that may not write there, or make sure that it "
                                 "never does; then: docker service update --label-add ",
                                 kNeverWritesLabel, "=true ", base::Quoted(name)),
          .problem = true}});
  }
}

void AddWorker(const core::Ledger& ledger, const Watcher& watcher, core::Report& report) {
  const Self& self = watcher.self();
  report.managers = self.managers;
  report.nodes.push_back({.engine_id = self.node_id, .name = self.name, .up = true, .self = true});
  for (core::VolumeReport& one : report.volumes) {
    for (const core::Step& step : one.volume.steps) {
      if (step.level != core::Level::kAttached) one.engine_id = VolumeAt(step.place);
    }
    for (const std::string& name : kNames.Keys(ledger)) {
      if (!one.engine_id.empty() && kNames.Get(ledger, name) == one.engine_id)
        one.engine_name = name;
    }
    for (const Container& container : watcher.containers()) {
      if (container.started && !container.named_holder && Uses(ledger, container, one.engine_id))
        one.users.push_back({container.name, self.name, "running"});
    }
  }
}

// CSI's answer for a volume that another node has, where the shim knows of no such node.
bool IsHeldUnseen(const ReconcilePass& pass, const Volume& volume, const Node& node) {
  const auto is_known = [&](const Publication& other) {
    return other.node_id != node.id && other.phase != Phase::kAttaching &&
           !IsNotedDetached(pass.ledger, volume, other.node_id);
  };
  const auto is_elsewhere = [&](const core::Step& step) { return step.place != node.csi_id; };
  return AttachError(pass.history, volume, node) == core::Code::kFailedPrecondition &&
         std::ranges::none_of(volume.publications, is_known) &&
         std::ranges::none_of(pass.ledger.Steps(volume.csi_id, core::Level::kAttached),
                              is_elsewhere);
}

}  // namespace

void FindDelays(ReconcilePass& pass) {
  for (const Volume* volume : pass.view.volumes()) {
    for (const Publication& publication : volume->publications) {
      const Node* node = pass.view.FindNode(publication.node_id);
      if (node == nullptr || !node->up || publication.declined ||
          IsNotedDetached(pass.ledger, *volume, node->id))
        continue;
      if (publication.phase == Phase::kUnmounting &&
          pass.Lasted("unmount " + volume->id + " " + node->id, kUsualWait)) {
        const Task* user = pass.view.UserOn(volume->id, node->id);
        pass.Keep(volume->csi_id,
                  {"unmount", "node " + node->name + " has not unmounted it",
                   "if Swarm has only lost that node's report, the shim has it sent again within a "
                   "minute",
                   node->name},
                  /*stuck=*/user == nullptr || user->progress != Progress::kRunning);
      } else if (IsHeldUnseen(pass, *volume, *node) &&
                 pass.Lasted("unseen " + volume->id, kUsualWait)) {
        const Task* user = pass.view.UserOn(volume->id, node->id);
        // Swarm goes on asking for an attach after its task has gone.
        const bool waits = user != nullptr && user->progress != Progress::kRunning;
        if (!waits && publication.phase != Phase::kAttaching) continue;
        pass.Keep(volume->csi_id,
                  {"detach",
                   "the plugin will not attach it to node " + node->name +
                       ", and may have it on a node that no shim saw Swarm attach it to",
                   "find that node in the error or the storage, and once nothing there has it "
                   "mounted: csi-shim release " +
                       volume->csi_id + " --node-gone NODE"});
      }
    }
  }
}

void AddView(const core::Ledger& ledger, const ClusterView& view, core::Report& report) {
  const core::Stamps stamps(ledger);
  report.sees_cluster = true;
  for (const Node& node : *view.cluster.nodes) {
    report.nodes.push_back({.engine_id = node.id,
                            .name = node.name,
                            .csi_id = node.csi_id,
                            .up = node.up,
                            .controller = node.manager,
                            .self = node.id == view.self.node_id});
  }
  for (const Volume& volume : *view.cluster.volumes) {
    if (!IsUncreated(volume)) continue;
    report.uncreated.push_back({.volume = {.changed = stamps.Convert(volume.updated)},
                                .engine_name = volume.name,
                                .engine_id = volume.id});
  }
  // Swarm stops retrying a create when its record is removed.
  std::erase_if(report.failures, [&](const core::FailingCall& call) {
    return call.method == core::Method::kCreate &&
           std::ranges::none_of(*view.cluster.volumes, [&](const Volume& volume) {
             return IsUncreated(volume) && volume.NameInStorage() == call.name;
           });
  });

  // A volume that another leader deleted.
  std::erase_if(report.volumes, [&](const core::VolumeReport& one) {
    return one.volume.steps.empty() && view.RecordsOf(one.volume.id).empty();
  });
  std::unordered_map<std::string, size_t> rows;
  for (size_t i = 0; i < report.volumes.size(); ++i) rows[report.volumes[i].volume.id] = i;
  for (const Volume* volume : view.volumes()) {
    const auto [row, added] = rows.try_emplace(volume->csi_id, report.volumes.size());
    if (added)
      report.volumes.push_back(
          {.volume = {.id = volume->csi_id, .changed = stamps.Convert(volume->updated)}});
    core::VolumeReport& one = report.volumes[row->second];
    one.engine_name = volume->name;
    one.engine_id = volume->id;
    one.size = view.SizeOf(*volume);
    AddUsers(ledger, view, *volume, one);
    AddSteps(ledger, view, *volume, one);
    AddWritableMounts(view, *volume, report);
  }
  DescribeVolumeSnapshots(view, ledger.WallClock(), report);
}

void AddFindings(const Findings& findings, core::Report& report) {
  if (const auto general = findings.find(""); general != findings.end()) {
    for (const Finding& finding : general->second) report.notices.push_back(finding.notice);
  }
  for (core::VolumeReport& volume : report.volumes) {
    const auto found = findings.find(volume.volume.id);
    if (found == findings.end()) continue;
    for (const Finding& finding : found->second) {
      volume.outlook.push_back(finding.notice);
      volume.stuck = volume.stuck || finding.stuck;
    }
  }
}

void Describe(const core::Ledger& ledger, const Watcher& watcher, core::Report& report) {
  report.engine_version = watcher.self().version;
  report.driver = watcher.self().driver;
  if (watcher.last_asked() == absl::InfinitePast()) {
    report.notices.push_back(
        {"starting", "the Docker API has not answered yet, so repairs have not begun",
         "wait a few seconds; Docker answers only after its plugins have started"});
  } else if (!watcher.trouble().ok()) {
    report.notices.push_back(
        {"engine-api",
         "the Docker API fails (" + base::Why(watcher.trouble()) +
             "): repairs pause, and so does each call that the shim has to check",
         "see whether `docker node ls` or `docker info` works on this node"});
  }
  const ClusterView* view = watcher.view().get();
  if (watcher.trouble().ok()) report.seen = watcher.last_asked();
  if (view != nullptr) {
    AddView(ledger, *view, report);
    DescribeFailovers(*view, ledger, report);
    RemarkOnOptions(*view, report);
  }
  if (!watcher.self().manager && !watcher.self().node_id.empty())
    AddWorker(ledger, watcher, report);
  if (view != nullptr && watcher.queries().IsSurveying())
    AddAnswers(*view, watcher.queries(), report);
  report.waits = watcher.Waits();

  for (const auto& [id, eviction] : watcher.state().evictions)
    report.notices.push_back(eviction.second);
  AddFindings(watcher.findings(), report);
  for (core::VolumeReport& volume : report.volumes) {
    for (core::SickMount& sick : volume.sick_mounts) {
      sick.remedy = RemedyForSickMount(volume.volume.id,
                                       sick.node.empty() ? watcher.self().node_id : sick.node);
      if (sick.cause == "lost")
        sick.remedy = "the shim has it mounted again; if that fails, " + sick.remedy;
    }
    if (view != nullptr && !view->leads() && view->leader() != nullptr && volume.stuck) {
      volume.outlook.push_back(
          {"leader", "the leader attaches, detaches and repairs it", "", view->leader()->name});
    }
  }
}

}  // namespace shim::swarm
