#include "engines/swarm/repairs/release.h"

#include "engines/swarm/calls/guard.h"
#include "engines/swarm/failover/outages.h"
#include "engines/swarm/repairs/evidence.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::ReleasePlan;

absl::Status Held(const std::string& why) { return absl::FailedPreconditionError(why); }

// What Swarm itself still has to do, or an error if it is in use.
absl::Status CheckRecord(const core::Ledger& ledger, const ClusterView& view, const Volume& record,
                         const std::string& gone, ReleasePlan& plan) {
  for (const Use& use : view.UsesOf(record.id)) {
    // A task that waits for the volume on another node is what the release is for.
    const Publication* there = record.On(use.task->node_id);
    const bool waits = !gone.empty() && (there == nullptr || there->phase == Phase::kAttaching ||
                                         use.task->progress != Progress::kRunning);
    if (view.FindNode(use.task->node_id) == nullptr || waits) continue;
    // A node that is down is named below, with what the operator can do.
    if (there != nullptr && !view.FindNode(use.task->node_id)->up) continue;
    return Held("the task " + view.NameOf(*use.task) + " on node " +
                NodeName(ledger, view, use.task->node_id) + " is using it");
  }
  for (const Publication& publication : record.publications) {
    const Node* node = view.FindNode(publication.node_id);
    if (node == nullptr || view.IsFenced(record.id, node->id)) {
      plan.steps.emplace_back("leave the shim to replace Swarm's record, once no task uses it");
    } else if (!node->up) {
      return Held("node " + node->name +
                  " has it and is down, but may still be writing; if it is " +
                  "switched off, add --node-gone " + node->name);
    } else if (publication.phase == Phase::kUnmounting) {
      return Held("node " + node->name + " has not unmounted it; run there: csi-shim explain " +
                  record.csi_id);
    } else if (publication.phase != Phase::kAttaching &&
               view.UserOn(record.id, node->id) == nullptr) {
      plan.steps.push_back("leave Swarm to release it from node " + node->name +
                           ", where no task uses it");
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<ReleasePlan> PlanFailover(const core::Ledger& ledger, const ClusterView& view,
                                         const Volume& record, const Node& node) {
  const Node* heir = view.NodeWithCsiId(CsiIdOf(ledger, view, node.id));
  if (const Publication* mark = heir != nullptr && heir->up ? record.On(heir->id) : nullptr;
      mark != nullptr && mark->phase != Phase::kAttaching) {
    return Held("node " + heir->name + " has joined again, and has it; remove the old one: " +
                "docker node rm --force " + node.id);
  }
  const bool later = IsBetterLeft(view, ledger, record, node);
  return ReleasePlan{.steps = {"have the leader take it from node " + node.name +
                               (later ? ", once its users on other nodes have stopped" : "")}};
}

absl::StatusOr<ReleasePlan> PlanOnManager(const core::Ledger& ledger, const ClusterView& view,
                                          const core::ReleaseRequest& release) {
  const std::string& id = release.volume_id;
  if (const auto [record, node] = FailoverNamed(view, release); record != nullptr)
    return PlanFailover(ledger, view, *record, *node);
  const std::string gone = GoneCsiNode(ledger, view, release);
  const Node* named = view.NodeWithCsiId(gone);
  const std::vector<const Volume*> records = view.RecordsOf(id);
  ReleasePlan plan = {.stages = true, .publishes = true};
  for (const Volume* record : records) {
    const Publication* mark = named != nullptr && named->up ? record->On(named->id) : nullptr;
    // An attach that is pending for no task mounts nothing.
    if (mark != nullptr && (mark->phase != Phase::kAttaching || !view.UsesOf(record->id).empty())) {
      return Held("node " + named->name + " is not gone: Swarm hears from it");
    }
    RETURN_IF_ERROR(CheckRecord(ledger, view, *record, gone, plan));
    // Swarm would give its next task here a folder on the root disk.
    if (record->On(view.self.node_id) != nullptr) plan.stages = plan.publishes = false;
  }
  if (!gone.empty()) plan.nodes.push_back(gone);
  for (const core::Step& step : ledger.Steps(id, core::Level::kAttached)) {
    if (step.place == gone) continue;
    const Verdict verdict = Judge(ledger, view, {id, step.place});
    const Node* self = view.FindNode(view.self.node_id);
    if (verdict.frees() || (step.place == self->csi_id && plan.publishes)) {
      plan.nodes.push_back(step.place);
    } else if (verdict.kind == Verdict::kInDoubt) {
      const std::string doubt = verdict.notice.text + "; " + verdict.notice.remedy;
      if (gone.empty()) return Held(doubt);
      // The operator can name only one node at a time.
      plan.steps.push_back("leave to you: " + doubt);
    }
  }
  if (view.leads()) return plan;
  if (!gone.empty() || !plan.steps.empty()) {
    const std::string leader = view.leader() == nullptr ? "the leader" : view.leader()->name;
    return Held("only the leader detaches: run the same command on " + leader);
  }
  plan.nodes.clear();
  return plan;
}

// A list can leave a volume out, so only Swarm's word on that one volume shows that it is removed.
async::Task<absl::Status> CheckListed(Api& api, const ClusterView& view, std::string swarm_id) {
  if (view.FindVolume(swarm_id) != nullptr) co_return absl::OkStatus();
  const absl::StatusOr<Volume> volume = co_await api.InspectVolume(swarm_id);
  if (absl::IsNotFound(volume.status())) co_return absl::OkStatus();
  co_return absl::UnavailableError("Docker does not list it, but may still have it; try again");
}

}  // namespace

async::Task<absl::StatusOr<ReleasePlan>> PlanRelease(const core::Ledger& ledger, Watcher& watcher,
                                                     const Guard& guard,
                                                     core::ReleaseRequest release) {
  const std::vector<core::Step> publishes =
      ledger.Steps(release.volume_id, core::Level::kPublished);
  // A container keeps its copy of a mount that is unpublished, so a stage alone may be in use.
  std::set<std::string> mounted;
  for (const core::Level level : {core::Level::kStaged, core::Level::kPublished}) {
    for (const core::Step& step : ledger.Steps(release.volume_id, level))
      mounted.insert(VolumeAt(step.place));
  }
  if (const std::shared_ptr<const ClusterView> seen = watcher.view()) {
    if (const auto [record, node] = FailoverNamed(*seen, release); record != nullptr)
      co_return PlanFailover(ledger, *seen, *record, *node);
  }
  for (const std::string& swarm_id : mounted) {
    const absl::Status unused = co_await guard.CheckUnused(swarm_id);
    if (!unused.ok()) co_return unused;
  }
  const std::shared_ptr<const ClusterView> view = co_await watcher.Fresh();
  if (view) {
    for (const std::string& swarm_id : mounted) {
      const absl::Status listed = co_await CheckListed(*guard.api, *view, swarm_id);
      if (!listed.ok()) co_return listed;
    }
    const absl::StatusOr<ReleasePlan> plan = PlanOnManager(ledger, *view, release);
    if (!plan.ok()) co_return plan;
    const std::vector<const Volume*> records = view->RecordsOf(release.volume_id);
    for (const std::string& csi_node : plan->nodes) {
      const absl::Status removed =
          co_await CheckUnlistedNodes(ledger, *guard.api, *view, records, csi_node);
      if (!removed.ok()) co_return removed;
    }
    co_return plan;
  }
  const Self& self = watcher.self();
  if (self.manager || !watcher.trouble().ok()) {
    co_return base::Within(
        "the Docker API cannot say whether it is used",
        watcher.trouble().ok() ? absl::DeadlineExceededError("it is silent") : watcher.trouble());
  }
  const bool in_swarm = !self.node_id.empty();
  if (in_swarm && (!release.node_gone.empty() || !publishes.empty())) {
    co_return Held(
        "this node is a worker, and cannot tell whether Swarm needs it: run the same "
        "command on the manager " +
        (self.managers.empty() ? "" : self.managers.front()));
  }
  co_return ReleasePlan{.stages = true, .publishes = !in_swarm};
}

std::pair<const Volume*, const Node*> FailoverNamed(const ClusterView& view,
                                                    const core::ReleaseRequest& release) {
  const std::string& word = release.node_gone;
  for (const Volume* record : view.RecordsOf(release.volume_id)) {
    for (const Node* node : AwayNodesOf(view, *record)) {
      if (!word.empty() && (word == node->id || word == node->name || word == node->csi_id))
        return {record, node};
    }
  }
  return {};
}

async::Task<absl::Status> AskForFailover(const core::Ledger& ledger, Watcher& watcher,
                                         core::ReleaseRequest release) {
  absl::Status stored;
  // The leader may be storing an attempt of its own.
  for (int tries = 0; tries < 3; ++tries) {
    const std::shared_ptr<const ClusterView> view = co_await watcher.Fresh();
    if (!view) co_return NoApi();
    const auto [record, node] = FailoverNamed(*view, release);
    if (record == nullptr) co_return stored;
    core::Failover failover = FailoverOf(*view, ledger, *record, *node, core::Proof::kOperator);
    failover.error.clear();
    stored = co_await watcher.api().Store(failover);
    watcher.Stir();
    if (stored.ok()) break;
  }
  co_return stored;
}

std::string GoneCsiNode(const core::Ledger& ledger, const ClusterView& view,
                        const core::ReleaseRequest& release) {
  const std::string& word = release.node_gone;
  for (const Volume* record : view.RecordsOf(release.volume_id)) {
    for (const Publication& publication : record->publications) {
      const std::string& node_id = publication.node_id;
      std::string csi_node = CsiIdOf(ledger, view, node_id);
      if (!csi_node.empty() && (word == node_id || word == NodeName(ledger, view, node_id))) {
        return csi_node;
      }
    }
  }
  for (const Node& node : *view.cluster.nodes) {
    if (!node.csi_id.empty() && (word == node.id || word == node.name)) return node.csi_id;
  }
  return word;
}

}  // namespace shim::swarm
