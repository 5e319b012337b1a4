#include "engines/swarm/named/host_watcher.h"

#include "core/model/report.h"
#include "core/ports/plugin.h"
#include "engines/swarm/disks/sizes.h"
#include "engines/swarm/disks/snapshots.h"
#include "engines/swarm/explain/report.h"
#include "engines/swarm/state/notes.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kLookPatience = absl::Seconds(8);
constexpr absl::Duration kShortestInterval = absl::Milliseconds(50);

Cluster::List<Task> TasksFor(const std::vector<Container>& containers,
                             const std::vector<Volume>& volumes) {
  auto tasks = std::make_shared<std::vector<Task>>();
  for (const Container& container : containers) {
    Task task = {.id = container.id,
                 .node_id = kHostId,
                 .progress = Progress::kRunning,
                 .state = "running",
                 .container = container.name};
    for (const NamedMount& mount : container.named) {
      const auto volume = std::ranges::find(volumes, mount.name, &Volume::name);
      if (volume != volumes.end()) task.mounts.push_back({mount.name, volume->id, mount.writes});
    }
    if (container.started && !task.mounts.empty()) tasks->push_back(std::move(task));
  }
  return tasks;
}

void NoteNames(core::Ledger& ledger, const ClusterView& view) {
  for (const std::string& name : kHostNames.Keys(ledger)) {
    if (view.VolumeNamed(name) == nullptr) kHostNames.Erase(ledger, name);
  }
  for (const Volume& volume : *view.cluster.volumes) {
    kHostNames.Set(ledger, volume.name);
    // The guard goes by this, also if the ledger is new.
    if (kNames.Get(ledger, volume.name).value_or("").empty())
      kNames.Set(ledger, volume.name, volume.id);
  }
}

}  // namespace

HostWatcher::HostWatcher(const core::Services& core, Api& store, const Watcher& docker,
                         absl::Duration interval)
    : core_(core), store_(store), docker_(docker), interval_(interval) {
  core.executor.Spawn(Watch());
}

void HostWatcher::Hurry() {
  hurried_ = true;
  state_.changed.Notify();
}

async::Task<std::shared_ptr<const ClusterView>> HostWatcher::Fresh() {
  const absl::Time since = core_.executor.Now();
  while (last_asked_ <= since) {
    const absl::Duration left = since + kLookPatience - core_.executor.Now();
    if (left <= absl::ZeroDuration()) co_return nullptr;
    Hurry();
    co_await looked_.Wait(left);
  }
  co_return view_;
}

async::Task<> HostWatcher::Watch() {
  co_await core_.ledger.Read();
  while (!core_.operations.stopping) {
    const absl::Time asked = core_.executor.Now();
    absl::Time next = asked + interval_;
    if (std::exchange(hurried_, false) || docker_.IsStandalone() || !view_ ||
        !view_->cluster.volumes->empty()) {
      trouble_ = co_await Poll(asked);
      if (!trouble_.ok()) view_ = nullptr;
      last_asked_ = asked;
      if (view_) next = std::min(next, Reconcile());
      looked_.Notify();
    }
    if (!hurried_) co_await state_.changed.Wait(next - core_.executor.Now());
    co_await async::Sleep(asked + kShortestInterval - core_.executor.Now());
  }
}

async::Task<absl::Status> HostWatcher::Poll(absl::Time asked) {
  absl::StatusOr<Cluster> cluster = co_await store_.Poll();
  if (!cluster.ok()) co_return cluster.status();
  // While dockerd starts, it waits for the shim's answers and gives none itself.
  knows_users_ = docker_.trouble().ok();
  const auto is_held = [](const Volume& volume) { return !volume.publications.empty(); };
  if (knows_users_ && std::ranges::any_of(*cluster->volumes, is_held)) {
    const absl::StatusOr<std::vector<Container>> containers = co_await store_.Containers("");
    knows_users_ = containers.ok();
    if (containers.ok()) cluster->tasks = TasksFor(*containers, *cluster->volumes);
  }
  Self self = docker_.self();
  self.node_id = kHostId;
  Node node = {.id = kHostId, .name = self.name, .up = true, .manager = true, .leader = true};
  if (docker_.IsStandalone()) {
    const auto asking = core_.plugin.NodeId();
    const auto csi_id = co_await asking.Within(kShortestInterval);
    if (csi_id) node.csi_id = csi_id->value_or("");
  }
  cluster->nodes = std::make_shared<std::vector<Node>>(1, node);
  NodeFacts facts;
  queries_.Update(facts, self, *cluster);
  view_ = std::make_shared<ClusterView>(self, *cluster, asked, facts, core_.policy);
  co_return absl::OkStatus();
}

AskNode HostWatcher::OwnAnswer() const {
  return [this](const Node& node) { return queries_.AnswerOf(node); };
}

absl::Time HostWatcher::Reconcile() {
  ReconcilePass pass = {core_, store_, state_, view_, !core_.operations.stopping};
  const OwnCalls calls = {core_, store_, state_, view_, view_->self.driver};
  state_.scheduler.BeginPass(view_->asked);
  NoteNames(core_.ledger, *view_);
  if (docker_.IsStandalone()) NoteKeptDisks(pass);
  on_pass(pass);
  ReconcileSizes(pass, calls, queries_);
  ReconcileVolumeSnapshots(pass, calls);
  waiting_.Reconcile(pass, OwnAnswer());
  state_.scheduler.EndPass();
  expansion_.Reconcile(pass.requests[kHostId].sizes);
  findings_ = std::move(pass.findings);
  return std::min(pass.next_poll, state_.scheduler.next_due());
}

void HostWatcher::Describe(core::Report& report) const {
  if (!trouble_.ok()) {
    report.notices.push_back({"ledger",
                              "this host's volumes cannot be read: " + base::Why(trouble_),
                              "put that file back from a backup, or move it away and import each "
                              "disk again",
                              "", /*problem=*/true});
  }
  report.standalone = docker_.IsStandalone();
  if (!view_ || !report.standalone) return;
  AddView(core_.ledger, *view_, report);
  report.sees_cluster = knows_users_;
  report.seen = view_->asked;
  report.waits = waiting_.List(*view_, core_.executor.Now(), OwnAnswer());
  AddFindings(findings_, report);
  for (core::VolumeReport& volume : report.volumes) {
    for (core::SickMount& sick : volume.sick_mounts) {
      sick.remedy = "stop its containers, run csi-shim wait " + base::Quoted(volume.volume.id) +
                    ", and start them again";
    }
  }
}

}  // namespace shim::swarm
