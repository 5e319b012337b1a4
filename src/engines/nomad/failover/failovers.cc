#include "engines/nomad/failover/failovers.h"

#include "core/failover/fencer.h"
#include "engines/nomad/controller/release.h"
#include "engines/nomad/controller/wake.h"
#include "lib/base/text.h"

namespace shim::nomad {
namespace {

using core::Failover;

constexpr core::RepairScheduler::Pacing kPacing = {absl::Seconds(1), absl::Seconds(16),
                                                   absl::Seconds(16)};

}  // namespace

Failovers::Failovers(const core::Services& core, Link& link, Watcher& watcher, Outages& outages)
    : core_(core),
      link_(link),
      watcher_(watcher),
      outages_(outages),
      scheduler_(link.executor, kPacing) {}

void Failovers::Reconcile() {
  scheduler_.BeginPass(link_.Now());
  for (const auto& [id, state] : watcher_.view()->volumes) {
    const std::vector<const Node*> away = outages_.AwayNodesOf(state);
    for (const Node* node : away) Consider(state, *node);
    for (const Failover& failover : state.failovers) {
      if (failover.over() || std::ranges::count(away, failover.node_id, &Node::id) == 0)
        Conclude(state, failover);
    }
  }
  scheduler_.EndPass();
}

void Failovers::Consider(const VolumeState& state, const Node& node) {
  const core::Prospect prospect = outages_.ProspectOf(state, node);
  const core::Repairs& repairs = link_.policy.repairs;
  const core::Reason why("failover", "taking it from node " + node.name + ", which is down");
  if (prospect.due() && link_.tracer.Permits(repairs.detach, state.id, why)) {
    const Failover failover = outages_.FailoverOf(state, node, *prospect.proof);
    Start("take " + failover.name + Name(failover.proof), state.id, Take(failover));
  }
  if (repairs.wake == core::Mode::kOn && outages_.MayEndClaim(state, node))
    Start("wake " + state.id, state.id, Wake(link_, watcher_, state.id));
}

// For one whose node is back, is removed, or has nothing of the volume left.
void Failovers::Conclude(const VolumeState& state, const Failover& failover) {
  const std::string key = "end " + failover.name;
  if (failover.over() ? failover.HasExpired(link_.ledger.WallClock())
                      : !failover.fenced() && scheduler_.Lasted(key, kTimeToCatchUp)) {
    Start(key, state.id, Discard(failover));
  } else if (failover.fenced() && !failover.over()) {
    Start(key, state.id, Finish(failover, outages_.WaitersOf(state)));
  }
}

void Failovers::Start(const std::string& key, const std::string& volume_id,
                      async::Task<absl::Status> work) {
  if (!scheduler_.IsDue(key)) return;
  scheduler_.Start(key, core::Change(std::move(work)), [this, volume_id](const auto& outcome) {
    if (!outcome.ok()) link_.tracer.Kept(volume_id, {"failover", base::Why(outcome.status())});
  });
}

async::Task<absl::Status> Failovers::Take(Failover failover) {
  const std::shared_ptr<const ClusterView> view = watcher_.view();
  const Attachment* attachment = view->Of(failover.volume_id).AttachmentTo(failover.csi_node);
  // The record of an attach can come late.
  if (!failover.fenced() || failover.over() || (attachment != nullptr && !attachment->released)) {
    core::Fencer::Setting setting = {.driver = link_.deployment.plugin,
                                     .detaches = link_.attaches && !failover.csi_node.empty(),
                                     .check = std::bind_front(&Failovers::CheckStillDown, this),
                                     .store = std::bind_front(&Failovers::StoreAndRevoke, this)};
    for (const auto& [id, node] : view->nodes) {
      if (node.status == Node::Status::kReady) setting.live_nodes.insert(node.csi_id);
    }
    for (const auto& [id, state] : view->volumes)
      setting.others.insert(setting.others.end(), state.failovers.begin(), state.failovers.end());
    absl::Status status = co_await core_.fencer.Attempt(failover, std::move(setting));
    if (status.ok()) status = co_await Store(failover);
    if (!status.ok()) co_return status;
    if (!failover.fenced()) co_return absl::UnavailableError(failover.error);
  }
  // Only what the node had in the outage that the proof is for.
  const absl::Status down = co_await CheckStillDown(failover);
  if (!down.ok()) co_return down;
  const absl::Status ended =
      co_await EndClaims(link_, watcher_, core_.attaches, {failover.volume_id, failover.node_id});
  // Any shim tells the waiting allocation's cause from the record.
  if (failover.error != base::Why(ended)) {
    failover.error = base::Why(ended);
    (co_await Store(failover)).IgnoreError();
  }
  co_return ended;
}

async::Task<absl::Status> Failovers::CheckStillDown(const Failover& failover) {
  const auto node = co_await link_.api.ReadNode(failover.node_id, link_.deployment.plugin, Block());
  if (!node.ok()) co_return node.status();
  if (node->has_value() && (*node)->status == Node::Status::kDown &&
      static_cast<int64_t>((*node)->modified) == failover.outage) {
    co_return absl::OkStatus();
  }
  co_return absl::FailedPreconditionError("Nomad has heard from node " + failover.node_name);
}

async::Task<absl::Status> Failovers::StoreAndRevoke(Failover& failover) {
  absl::Status status = co_await Store(failover);
  std::set<std::string> paths = {link_.paths().Mount(failover.volume_id, failover.csi_node),
                                 link_.paths().Mount(failover.volume_id, failover.node_id)};
  for (const std::string& path : paths) {
    if (!status.ok()) break;
    const auto read = co_await link_.api.ReadVariable(path, Block());
    if (read.ok() && read->index == 0) continue;
    absl::StatusOr<Mount> mount = read.ok() ? DecodeMount(*read) : read.status();
    if (!mount.ok()) co_return mount.status();
    if (mount->node_id != failover.node_id || std::exchange(mount->revoked, true)) continue;
    status = co_await CheckStillDown(failover);
    if (status.ok())
      status = (co_await link_.api.WriteVariable(path, Encode(*mount), mount->index)).status();
  }
  co_return status;
}

async::Task<absl::Status> Failovers::Store(Failover& failover) {
  const auto index = co_await link_.api.WriteVariable(failover.store_id, core::Encode(failover),
                                                      static_cast<uint64_t>(failover.version));
  if (index.ok()) failover.version = static_cast<int64_t>(*index);
  co_return index.status();
}

// An allocation fails once it has waited some minutes for its mount.
async::Task<absl::Status> Failovers::Finish(Failover failover, std::vector<Unstarted> waiters) {
  for (const Unstarted& waiter : waiters) {
    if (waiter.state != Unstarted::State::kFailed || link_.policy.repairs.wake != core::Mode::kOn)
      continue;
    const absl::Status asked = co_await link_.api.Reschedule(waiter.allocation.job);
    link_.tracer.Repaired(failover.volume_id,
                          {"failover", "rescheduling the job " + waiter.allocation.job.id}, asked);
  }
  failover = core_.fencer.Moved(failover);
  failover.state = Failover::State::kOver;
  const absl::Status stored = co_await Store(failover);
  if (stored.ok()) core_.fencer.Trace(failover);
  co_return stored;
}

async::Task<absl::Status> Failovers::Discard(Failover failover) {
  co_return co_await link_.api.DeleteVariable(failover.store_id,
                                              static_cast<uint64_t>(failover.version));
}

async::Task<> Failovers::NoteReleased(core::ReleaseRequest release) {
  const ClusterView& view = *watcher_.view();
  const VolumeState& state = view.Of(release.volume_id);
  const Membership members = watcher_.MembershipOf(view.nodes, release.node_gone);
  std::vector<Failover> asked;
  for (const Node* node : outages_.AwayNodesOf(state)) {
    if (members.IsDeclaredGone(node->id, node->csi_id))
      asked.push_back(outages_.FailoverOf(state, *node, core::Proof::kOperator));
  }
  for (Failover& failover : asked) {
    failover.state = Failover::State::kFenced;
    failover.error.clear();
    // The volume is free without it.
    (co_await Store(failover)).IgnoreError();
  }
}

}  // namespace shim::nomad
