#include "engines/swarm/failover/failovers.h"

#include "core/failover/fencer.h"
#include "engines/swarm/failover/outages.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

using core::Failover;
using State = Failover::State;

core::Repair Attempt(const core::Services& core, Api& api, ReconcilerState& state,
                     std::shared_ptr<const ClusterView> view, Failover failover) {
  core::Fencer::Setting setting = {
      .driver = view->self.driver,
      .detaches = !failover.csi_node.empty(),
      .others = *view->cluster.failovers,
      .check = [&api](const Failover& one) { return CheckStillDown(api, one.node_id, one.outage); },
      .store = [&api](const Failover& one) { return api.Store(one).operator co_await(); }};
  for (const Node& node : *view->cluster.nodes) {
    if (node.up) setting.live_nodes.insert(node.csi_id);
  }
  const absl::Status tried = co_await core.fencer.Attempt(failover, std::move(setting));
  if (!tried.ok()) co_return tried;
  state.attempts[failover.name] = failover;
  state.changed.Notify();
  co_return core::Outcome::kUnchanged;
}

void Consider(ReconcilePass& pass, const Volume& volume, const Node& node) {
  const ClusterView& view = pass.view;
  const core::Prospect prospect = ProspectOf(view, pass.ledger, volume, node);
  const Failover* open = view.FindFailover(volume.csi_id, node.id);
  if (open != nullptr || !IsNotedDetached(pass.ledger, volume, node.id))
    pass.Keep(volume.csi_id, prospect.notice, !prospect.proof || (open && !open->error.empty()));
  // While it is paused, no task that Swarm wants can come to be on that node.
  const auto is_wanted = [&](const Use& use) {
    return use.task->node_id == node.id && use.task->wanted;
  };
  if (!prospect.due() || volume.availability == Availability::kActive ||
      view.SavedOf(volume) == nullptr || std::ranges::any_of(view.UsesOf(volume.id), is_wanted) ||
      (open != nullptr && view.HasProof(*open))) {
    return;
  }
  const Failover failover = FailoverOf(view, pass.ledger, volume, node, *prospect.proof);
  if (pass.state.attempts.contains(failover.name)) return;
  pass.Repair("fence " + failover.name + Name(failover.proof), pass.policy.repairs.detach,
              volume.csi_id, {"failover", "taking it from node " + node.name},
              Attempt(pass.services, pass.api, pass.state, pass.shared_view, failover));
}

// Swarm is asked again, as the node may have come back just before its record was removed.
core::Repair Move(const core::Fencer& fencer, Api& api, Failover failover, bool without_record,
                  bool by_outage) {
  if (without_record) {
    const absl::StatusOr<Volume> record = co_await api.InspectVolume(failover.record);
    if (record.ok()) co_return core::Outcome::kUnchanged;
    if (!absl::IsNotFound(record.status())) co_return record.status();
  }
  absl::Status status;
  if (by_outage) status = co_await CheckStillDown(api, failover.node_id, failover.outage);
  failover = fencer.Moved(failover);
  if (status.ok()) status = co_await api.Store(failover);
  if (!status.ok()) co_return status;
  fencer.Trace(failover);
  co_return core::Outcome::kChanged;
}

// The node that has the old mount. It has another ID if it has left the swarm and joined again.
const Node* HostOf(const ClusterView& view, const Failover& failover) {
  const auto has_its_id = [&](const Node& node) {
    return node.up && !node.csi_id.empty() && node.csi_id == failover.csi_node;
  };
  const std::vector<Node>& nodes = *view.cluster.nodes;
  if (view.IsUp(failover.node_id) || std::ranges::count_if(nodes, has_its_id) != 1)
    return view.FindNode(failover.node_id);
  return &*std::ranges::find_if(nodes, has_its_id);
}

void NoteBarred(ReconcilePass& pass) {
  std::set<std::string> open;
  for (const Failover& failover : *pass.view.cluster.failovers) {
    if (failover.over()) continue;
    const Node* host = failover.fenced() ? HostOf(pass.view, failover) : nullptr;
    open.insert(failover.volume_id + "/" + (host == nullptr ? failover.node_id : host->id));
    if (failover.under_way()) open.insert(failover.volume_id + "/");
  }
  for (const std::string& key : kBarred.Keys(pass.ledger)) {
    if (!open.contains(key) && pass.Lasted("not barred " + key, kSettled / 3))
      kBarred.Erase(pass.ledger, key);
  }
  for (const std::string& key : open) kBarred.Set(pass.ledger, key);
}

// The steps of one failover that is stored.
class Steps {
 public:
  Steps(ReconcilePass& pass, const Failover& failover)
      : pass_(pass), view_(pass.view), failover_(failover) {}

  void Continue(const Queries& queries) {
    if (view_.HasProof(failover_)) NoteFenced();
    if (failover_.over()) {
      if (failover_.HasExpired(pass_.ledger.WallClock())) Discard("a week has passed");
    } else if (!view_.HasProof(failover_)) {
      AwaitProof(queries);
    } else if (failover_.state == State::kFenced) {
      AwaitMove();
    } else if (HasDroppedMount(queries)) {
      Failover over = failover_;
      over.state = State::kOver;
      Store(over, "the old mount is gone");
    }
  }

 private:
  bool Lasted(const char* what, absl::Duration time) const {
    return pass_.Lasted(what + (" " + failover_.name), time);
  }

  // Lists can leave things out.
  bool IsNodeRemoved() const { return node_ == nullptr && Lasted("removed", absl::Seconds(10)); }
  bool IsRecordRemoved() const {
    const bool replaced = !view_.RecordsOf(failover_.volume_id).empty();
    return record_ == nullptr && Lasted("no record", replaced ? kSettled : absl::Minutes(1));
  }

  // Swarm takes a mark past these only on the node's report that it has unmounted the volume.
  bool HasLetGo() const {
    const Publication* mark = record_->On(failover_.node_id);
    return mark == nullptr || mark->phase == Phase::kAttaching || mark->phase == Phase::kDetaching;
  }

  // A node that is back may have a new task, which only waits for this failover to end.
  bool IsStillBound() const {
    const auto has_it = [&](const Use& use) {
      return use.task->node_id == failover_.node_id && use.task->has_started();
    };
    if (view_.IsUp(failover_.node_id) && HasLetGo())
      return std::ranges::any_of(view_.UsesOf(record_->id), has_it);
    return IsBoundTo(view_, *record_, failover_.node_id);
  }

  bool IsSuperseded() const {
    return std::ranges::any_of(*view_.cluster.failovers, [&](const Failover& other) {
      return other.record == failover_.record && other.node_id == failover_.node_id &&
             other.outage > failover_.outage && other.fenced();
    });
  }

  // A manager that did not send the detach has to learn of it too.
  void NoteFenced() const {
    core::Ledger& ledger = pass_.ledger;
    for (const Volume* record : view_.RecordsOf(failover_.volume_id)) {
      if (record->On(failover_.node_id) == nullptr ||
          !view_.IsFenced(record->id, failover_.node_id) ||
          IsNotedDetached(ledger, *record, failover_.node_id)) {
        continue;
      }
      NoteDetached(ledger, *record, failover_.node_id);
      const core::Step* step =
          ledger.Find(failover_.volume_id, core::Level::kAttached, failover_.csi_node);
      if (step != nullptr && !step->undone())
        ledger.Drop(failover_.volume_id, core::Level::kAttached, failover_.csi_node);
    }
    if (kRecords.Get(ledger, failover_.volume_id) == failover_.record && IsRecordRemoved())
      kRecords.Erase(ledger, failover_.volume_id);
  }

  void AwaitProof(const Queries& queries) const {
    if (const auto last = pass_.state.attempts.find(failover_.name);
        last != pass_.state.attempts.end()) {
      Failover next = last->second;
      next.store_id = failover_.store_id;
      next.version = failover_.version;
      // The operator's word may have come meanwhile.
      const bool outdated = !next.fenced() && next.proof != failover_.proof;
      if (view_.leads() && !outdated && Encode(next) != Encode(failover_))
        return Store(next, next.fenced() ? "the proof is at hand" : "an attempt has failed");
      pass_.state.attempts.erase(last);
    }
    const bool untouched = failover_.state == State::kAsked;
    if (node_ != nullptr && untouched && node_->version != failover_.outage) {
      Discard("Swarm has heard from that node since");
    } else if (IsNodeRemoved()) {
      Discard("that node is removed");
    } else if (IsSuperseded()) {
      Discard("the one for a later outage has the proof");
    } else if (record_ == nullptr ? (untouched ? IsRecordRemoved() : HasDroppedMount(queries))
                                  : HasLetGo() && !IsStillBound() && Lasted("back", kSettled)) {
      Discard("that node has let go by itself");
    }
  }

  void AwaitMove() const {
    const bool removed = IsNodeRemoved();
    if (record_ == nullptr || removed || !IsStillBound()) {
      const bool by_outage = !removed && failover_.proof != core::Proof::kDetach;
      pass_.Repair(
          "move " + failover_.name, core::Mode::kOn, failover_.volume_id,
          {"failover", "noting that it has left node " + failover_.node_name},
          Move(pass_.services.fencer, pass_.api, failover_, record_ == nullptr, by_outage));
    } else {
      pass_.Keep(failover_.volume_id,
                 {"failover", "it is taken from node " + failover_.node_name +
                                  ", and the shim makes Swarm give it out again"},
                 Lasted("fenced", core::kLongWait));
    }
  }

  bool HasDroppedMount(const Queries& queries) const {
    const Node* host = record_ == nullptr ? HostOf(view_, failover_) : node_;
    if (host == nullptr || !host->up) return IsNodeRemoved();
    if (record_ != nullptr) return HasLetGo();
    if (!IsRecordRemoved()) return false;
    if (view_.leads()) pass_.requests[host->id].old_records[failover_.record] = failover_.volume_id;
    const absl::StatusOr<const NodeAnswer*> answer = queries.AnswerOf(*host);
    if (answer.ok() && (*answer)->dropped.contains(failover_.record)) return true;
    if (!Lasted("dropping", core::kLongWait)) {
      pass_.Expect();
      return false;
    }
    const bool takes_tasks = host->active || host->manager;
    pass_.Keep(failover_.volume_id,
               {"failover", "node " + host->name + " is back, but has yet to drop its old mount",
                takes_tasks ? "see whether the plugin runs there, and repair-query is on"
                            : "the shim can tell it only while it takes tasks: docker node update "
                              "--availability active " +
                                  base::Quoted(host->name)},
               /*stuck=*/false);
    return false;
  }

  void Store(const Failover& next, const std::string& why) const {
    pass_.Repair(
        "note " + failover_.name + why, core::Mode::kOn, failover_.volume_id,
        {"failover", "noting in its failover from node " + failover_.node_name + " that " + why},
        swarm::Store(pass_.api, next));
  }

  void Discard(const std::string& why) const {
    pass_.Repair(
        "discard " + failover_.name, core::Mode::kOn, failover_.volume_id,
        {"failover", "discarding its failover from node " + failover_.node_name + ", as " + why},
        Remove(pass_.api, Kind::kConfig, failover_.store_id));
  }

  ReconcilePass& pass_;
  const ClusterView& view_;
  const Failover& failover_;
  const Node* const node_ = view_.FindNode(failover_.node_id);
  const Volume* const record_ = view_.FindVolume(failover_.record);
};

}  // namespace

void ReconcileFailovers(ReconcilePass& pass, const Queries& queries) {
  const std::vector<Failover>& stored = *pass.view.cluster.failovers;
  NoteBarred(pass);
  for (const Failover& failover : stored) Steps(pass, failover).Continue(queries);
  std::erase_if(pass.state.attempts, [&](const auto& entry) {
    const auto found = std::ranges::find(stored, entry.first, &Failover::name);
    return found == stored.end() ? pass.Lasted("unlisted " + entry.first, core::kEvidenceLife)
                                 : pass.view.HasProof(*found);
  });
  for (const Volume* volume : pass.view.volumes()) {
    for (const Node* node : AwayNodesOf(pass.view, *volume)) Consider(pass, *volume, *node);
  }
}

async::Task<absl::Status> CheckStillDown(Api& api, std::string node_id,
                                         std::optional<int64_t> outage) {
  const absl::StatusOr<Node> node = co_await api.InspectNode(node_id);
  if (!node.ok()) co_return node.status();
  if (!node->up && outage.value_or(node->version) == node->version) co_return absl::OkStatus();
  co_return absl::FailedPreconditionError("Swarm has heard from node " + node->name);
}

}  // namespace shim::swarm
