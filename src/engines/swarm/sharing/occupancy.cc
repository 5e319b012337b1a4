#include "engines/swarm/sharing/occupancy.h"

#include <absl/strings/match.h>

#include <algorithm>

#include "core/model/unfinished.h"
#include "engines/swarm/state/notes.h"

namespace shim::swarm {
namespace {

constexpr Demand kWriter = {1, 1};

bool MayHaveIt(const ClusterView& view, const core::Ledger& ledger, const Volume& volume,
               const Publication& mark) {
  const Node* node = view.FindNode(mark.node_id);
  if (node == nullptr || mark.phase == Phase::kDetaching || mark.declined ||
      IsNotedDetached(ledger, volume, node->id) || view.IsFenced(volume.id, node->id)) {
    return false;
  }
  if (mark.phase != Phase::kAttaching) {
    const Task* user = view.UserOn(volume.id, node->id);
    return mark.granted || view.ReachOf(volume, node->id) != Reach::kNo ||
           (user != nullptr && user->has_started());
  }
  // Swarm writes an attach's success to its record only after the volume's other calls.
  const core::Step* attach = ledger.Find(volume.csi_id, core::Level::kAttached, node->csi_id);
  return attach != nullptr && !attach->uncertain() && !attach->hearsay;
}

// A named volume's holder stands for its users. But Swarm stops it at once when it stops them all,
// as in a drain, and they may write for much longer.
std::vector<Use> UsesWithoutHolders(const ClusterView& view, const Volume& volume) {
  std::vector<Use> uses;
  std::set<const Task*> covered;
  for (const Use& use : view.UsesOf(volume.id)) {
    if (!use.task->holder) uses.push_back(use);
    for (const Task* user : view.UsersBehind(*use.task)) covered.insert(user);
  }
  for (const NamedUse& use : view.NamedUsesOf(volume.name)) {
    if (use.task->progress == Progress::kRunning && !use.task->wanted &&
        !covered.contains(use.task))
      uses.push_back({use.task, use.writes, /*reserves=*/true});
  }
  return uses;
}

// Swarm may have forgotten the tasks of a node that lists none.
Demand WorstDemand(const Occupant& row) { return row.uses.empty() ? kWriter : row.demand; }

}  // namespace

std::string LimitOn(const Volume& volume, Demand newcomer, Demand others, bool on_other_node) {
  if (volume.sharing == Sharing::kNone && newcomer.tasks + others.tasks > 1)
    return "its sharing \"none\" allows only one task";
  if (volume.sharing == Sharing::kOneWriter && newcomer.writers > 0 &&
      newcomer.writers + others.writers > 1) {
    return "its sharing \"onewriter\" allows only one writer";
  }
  if (volume.single_node && on_other_node && others.tasks > 0)
    return "its scope \"single\" allows only one node";
  return "";
}

Occupancy::Occupancy(const ClusterView& view, const core::Ledger& ledger, const Volume& volume)
    : view_(view), ledger_(ledger), volume_(volume), holders_(view.HoldersOf(volume.id)) {
  for (const Publication& mark : volume.publications) {
    rows_[mark.node_id] = {.node_id = mark.node_id,
                           .mark = &mark,
                           .may_have_it = MayHaveIt(view, ledger, volume, mark)};
  }
  for (const Use& use : UsesWithoutHolders(view, volume)) {
    Occupant& row = rows_[use.task->node_id];
    row.node_id = use.task->node_id;
    row.uses.push_back(use);
    row.demand.Add(use);
    row.running = row.running || use.task->has_started();
    row.counted = row.counted || use.reserves;
    row.counted_writer = row.counted_writer || (use.reserves && use.writes);
    row.uncounted = row.uncounted || !use.reserves;
    row.has_holder = std::ranges::find(holders_, row.node_id, &Holder::node_id) != holders_.end();
  }
  for (auto& [id, row] : rows_) {
    row.lost_writer = row.may_have_it && !view.IsUp(id) && row.demand.writers == 0 &&
                      kWriters.Has(ledger, volume.id + "/" + id);
  }
}

Occupant Occupancy::RowOf(const std::string& node_id) const {
  const auto found = rows_.find(node_id);
  return found == rows_.end() ? Occupant{.node_id = node_id} : found->second;
}

// Two nodes that both wait for a grant must not wait for each other. One whose grant is on its way
// goes first, and otherwise the one that Swarm's record names first. One that is away may have had
// its grant.
bool Occupancy::GoesBefore(const Occupant& one, const Occupant& other) const {
  return one.mark != nullptr && one.mark->AwaitsGrant() && other.mark->AwaitsGrant() &&
         !other.running && view_.IsUp(other.node_id) &&
         !view_.IsGranting(volume_.id, other.node_id) &&
         (one.mark < other.mark || view_.IsGranting(volume_.id, one.node_id));
}

std::optional<Objection> Occupancy::ObjectionTo(const std::string& node_id) const {
  if (const Reach reach = view_.ReachOf(volume_, node_id); reach != Reach::kYes) {
    const std::string place = core::TopologyText(volume_.topology);
    return reach == Reach::kNo ? Objection{Objection::kOutOfReach, "the node is not in " + place}
                               : Objection{Objection::kNotLocated,
                                           "the node has yet to say whether it is in " + place};
  }
  if (kBarred.Has(ledger_, volume_.csi_id + "/" + node_id)) {
    return Objection{Objection::kFenced,
                     "it was taken from the node, which has yet to drop its old mount"};
  }
  if (view_.HasFencedUser(volume_) || kBarred.Has(ledger_, volume_.csi_id + "/"))
    return Objection{Objection::kFailingOver, "its failover is not done"};
  const Occupant own = RowOf(node_id);
  const auto fills = [](const Use& use) { return use.task->fills; };
  if (view_.IsUnfinished(volume_.name) &&
      (own.uses.empty() || !std::ranges::all_of(own.uses, fills)))
    return Objection{Objection::kUnfinished, core::kUnfinished};
  Demand wanted;
  for (const Use& use : own.uses) {
    if (use.task->wanted) wanted.Add(use);
  }
  if (const std::string limit = LimitOn(volume_, wanted, {}, false); !limit.empty())
    return Objection{Objection::kCrowded, limit + ", and Swarm would start several on the node"};
  const Demand one = Demand::Of(WorstDemand(own).writers > 0);
  for (const auto& [id, other] : rows_) {
    if (id == node_id || !other.may_have_it || GoesBefore(own, other)) continue;
    const Node* rival = view_.FindNode(id);
    if (const std::string limit = LimitOn(volume_, one, WorstDemand(other), true); !limit.empty())
      return Objection{Objection::kRival, limit + ", and node " + rival->name + " may have it",
                       rival};
  }
  return std::nullopt;
}

// The nodes that have the volume come first, then those that Swarm has got furthest with.
std::vector<const Occupant*> Occupancy::HolderQueue() const {
  std::vector<const Occupant*> queue;
  for (const auto& [id, row] : rows_) {
    if (!row.uses.empty()) queue.push_back(&row);
  }
  std::ranges::stable_sort(queue, std::greater(), [this](const Occupant* row) {
    // A stranded reader lets no writer in, so it gives the one on its node no claim.
    const bool stranded_reader = volume_.sharing == Sharing::kOneWriter && !volume_.single_node &&
                                 !row->counted_writer && row->mark == nullptr;
    const bool attached =
        row->mark != nullptr && row->mark->phase != Phase::kAttaching && !row->mark->declined;
    return std::tuple(row->counted && !stranded_reader, row->has_holder, row->running, attached);
  });
  return queue;
}

// Swarm admits any number of global writers to the nodes that holders keep the volume on, unless
// the writer's place is taken. So a holder takes it, and gives way to a writer that comes alone.
bool Occupancy::NeedsWriterHolder(Demand inside, bool counted_writer) const {
  if (volume_.sharing != Sharing::kOneWriter || counted_writer) return false;
  if (inside.writers > 0) return true;
  int uncounted = 0;
  bool counted = false;
  for (const Use& use : view_.WaitingFor(volume_)) {
    if (!use.writes) continue;
    uncounted += use.reserves ? 0 : 1;
    counted = counted || use.reserves;
  }
  return uncounted + (counted ? 1 : 0) != 1;
}

Occupancy::HolderPlan Occupancy::PlanHolders(const std::set<std::string>& stranded) const {
  HolderPlan plan;
  Demand inside;  // Of those that have the volume, or will get it without another holder.
  bool counted_writer = false;
  std::string place;  // Of the writer's holder.
  std::pair<bool, bool> best_claim;
  for (const Occupant* row : HolderQueue()) {
    const Node* node = view_.FindNode(row->node_id);
    const Reach reach = view_.ReachOf(volume_, row->node_id);
    // Beside a task that runs, the others start anyway and are stopped. A holder keeps them out
    // then.
    const Demand demand = row->running ? Demand::Of(row->demand.writers > 0) : row->demand;
    const std::string objection =
        node == nullptr || node->csi_id.empty() ? "that node does not run the plugin"
        : reach == Reach::kNo                   ? "that node cannot reach the volume"
        : reach == Reach::kUnknown              ? "that node has yet to say where it is"
                                                : LimitOn(volume_, demand, inside, true);
    if (objection.empty() || row->counted || row->running || row->has_holder) {
      inside.Add(row->demand);
      counted_writer = counted_writer || row->counted_writer;
    }
    if (!row->uncounted && !stranded.contains(row->node_id)) continue;
    // There is no room for a holder. The volume is drained instead.
    if (objection.empty() && volume_.sharing == Sharing::kNone && row->counted) continue;
    // A holder is never taken from under a task.
    if (!objection.empty() && !(row->running && row->has_holder)) {
      if (!row->running) plan.refused[row->node_id] = objection;
      continue;
    }
    // A global writer is let in by the writer's holder alone, of which Swarm admits only one.
    const Holder holder = {volume_.id, row->node_id};
    const bool writes = row->demand.writers > 0 && !row->counted_writer;
    if (volume_.sharing != Sharing::kOneWriter || !writes || row->running ||
        holders_.contains(holder))
      plan.holders.insert(holder);
    // It moves only to get to a writer, because another may take the place meanwhile.
    const std::pair claim(writes, holders_.contains({volume_.id, row->node_id, true}));
    if (row->uncounted && (place.empty() || claim > best_claim)) {
      place = row->node_id;
      best_claim = claim;
    }
  }
  if (!place.empty() && NeedsWriterHolder(inside, counted_writer))
    plan.holders.insert({volume_.id, place, true});
  return plan;
}

const Node* Occupancy::ForgottenWriter(bool until_unmounted) const {
  if (volume_.sharing == Sharing::kReadOnly) return nullptr;
  const auto excludes_writer = [&](Demand demand) {
    return !LimitOn(volume_, kWriter, demand, true).empty();
  };
  for (const auto& [id, row] : rows_) {
    if (!row.may_have_it || (view_.IsUp(id) && !until_unmounted) || !excludes_writer(kWriter))
      continue;
    Demand removed;
    for (const Use& use : row.uses) {
      if (view_.FindService(use.task->service_id) == nullptr) removed.Add(use);
    }
    const Node* node = view_.FindNode(id);
    if (excludes_writer(removed) || row.uses.empty() || row.lost_writer ||
        (until_unmounted && !node->ready))
      return node;
  }
  return nullptr;
}

bool Occupancy::KeepsTaskWaiting(const std::string& node_id) const {
  const Occupant row = RowOf(node_id);
  const bool attached = ledger_.Find(volume_.csi_id, core::Level::kAttached,
                                     CsiIdOf(ledger_, view_, node_id)) != nullptr;
  if (!row.may_have_it && row.uses.empty() && !(attached && volume_.single_node)) return false;
  // The volume is then paused for all.
  const Node* forgotten = ForgottenWriter(/*until_unmounted=*/false);
  const bool pauses = forgotten != nullptr && forgotten->id == node_id;
  std::vector<Use> waiting = view_.WaitingFor(volume_);
  Demand running;
  for (const Use& use : view_.UsesOf(volume_.id)) {
    if (use.task->holder || !view_.IsUp(use.task->node_id)) continue;
    use.task->has_started() ? running.Add(use) : waiting.push_back(use);
  }
  return std::ranges::any_of(waiting, [&](const Use& use) {
    // The scheduler looks at volumes last, so it names them only if a node would do otherwise.
    const std::string& message = use.task->message;
    const bool has_place =
        absl::StrContains(message, "volume") || !absl::StrContains(message, "no suitable node");
    const Demand one = Demand::Of(use.writes);
    return use.task->wanted && has_place && LimitOn(volume_, one, running, false).empty() &&
           (pauses || !LimitOn(volume_, one, WorstDemand(row), true).empty());
  });
}

std::vector<Occupancy::Clash> Occupancy::Clashes() const {
  std::vector<Use> running;
  bool lost_writer = false;
  for (const auto& [id, row] : rows_) {
    lost_writer = lost_writer || row.lost_writer;
    // A task on a node that is away reads "running" for a day.
    if (!view_.IsUp(id) && !row.may_have_it) continue;
    // A user without its holder is being stopped, and may have ended long before it is reported.
    std::ranges::copy_if(row.uses, std::back_inserter(running), [](const Use& use) {
      return use.task->has_started() && !use.task->mounts.empty();
    });
  }
  std::ranges::sort(running, {}, [&](const Use& use) {
    return std::tuple(view_.IsUp(use.task->node_id), use.task->version, use.task->id);
  });
  std::vector<Use> inside;
  std::vector<Clash> clashes;
  for (const Use& use : running) {
    Clash clash = {use.task};
    if (lost_writer) clash.limit = LimitOn(volume_, Demand::Of(use.writes), kWriter, true);
    for (const Use& other : inside) {
      if (!clash.limit.empty()) break;
      clash.earlier = other.task;
      clash.limit = LimitOn(volume_, Demand::Of(use.writes), Demand::Of(other.writes),
                            use.task->node_id != other.task->node_id);
    }
    if (clash.limit.empty()) {
      inside.push_back(use);
    } else {
      clashes.push_back(std::move(clash));
    }
  }
  return clashes;
}

std::optional<Occupancy::Clash> Occupancy::InTheWayOf(const Task& task, bool writes) const {
  // A holder only stands for a user's task, and one that runs would stay when all others had gone.
  const auto rank = [this](const Task& other) {
    const bool started = other.has_started();
    return std::tuple(!other.holder, started, started && view_.IsUp(other.node_id));
  };
  std::optional<Clash> found;
  for (const Use& other : view_.UsesOf(volume_.id)) {
    // A task without a node could join the other, unless the scheduler says that it cannot.
    const bool elsewhere = task.node_id.empty() ? absl::StrContains(task.message, "volume")
                                                : task.node_id != other.task->node_id;
    std::string limit = LimitOn(volume_, Demand::Of(writes), Demand::Of(other.writes), elsewhere);
    // A global task that cannot reach the volume never gets it, and Swarm does not count it.
    const bool never_has_it = !other.reserves && !other.task->has_started() &&
                              view_.ReachOf(volume_, other.task->node_id) == Reach::kNo;
    if (other.task == &task || limit.empty() || never_has_it) continue;
    if (!found || rank(*other.task) > rank(*found->earlier))
      found = {&task, other.task, std::move(limit)};
  }
  return found;
}

}  // namespace shim::swarm
