#include "engines/swarm/watcher.h"

#include <algorithm>

#include "base/text.h"
#include "engines/swarm/attachments.h"
#include "engines/swarm/holders.h"
#include "engines/swarm/notes.h"
#include "engines/swarm/pending_attaches.h"
#include "engines/swarm/replace.h"
#include "engines/swarm/report.h"
#include "engines/swarm/wake.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kShortestInterval = absl::Milliseconds(400);
constexpr absl::Duration kShortOutage = absl::Seconds(30);
constexpr absl::Duration kLookPatience = absl::Seconds(8);

void ReconcileNotes(ReconcilePass& pass) {
  core::Ledger& ledger = pass.steward.ledger;
  NoteNodes(ledger, pass.snapshot);
  std::vector<std::string> stale;
  for (const auto& [key, value] : ledger.notes()) {
    if (IsStaleDetachedNote(pass.snapshot, key) ||
        (IsStaleNodeNote(pass.snapshot, key) && pass.Lasted(key, absl::Hours(1)))) {
      stale.push_back(key);
    }
  }
  for (const std::string& key : stale) ledger.Note(key, std::nullopt);
}

void TraceNew(core::Trace& trace, const Findings& before, const Findings& now) {
  for (const auto& [csi_id, findings] : now) {
    const auto known = before.find(csi_id);
    for (const Finding& finding : findings) {
      if (known != before.end() &&
          std::find(known->second.begin(), known->second.end(), finding) != known->second.end()) {
        continue;
      }
      trace.Write({.event = "kept",
                   .volume_id = csi_id,
                   .reason = finding.notice.text,
                   .cause = finding.notice.topic});
    }
  }
}

}  // namespace

Watcher::Watcher(core::Steward& steward, Api& api, absl::Duration interval)
    : steward_(steward), api_(api), interval_(interval), last_seen_(steward.Now()) {
  steward.world.executor.Spawn(Watch());
}

bool Watcher::ChecksHearsay() const {
  return steward_.Now() - last_seen_ < kShortOutage + interval_;
}

async::Task<std::shared_ptr<const ClusterSnapshot>> Watcher::Fresh() {
  const absl::Time since = steward_.Now();
  while (last_asked_ <= since) {
    const absl::Duration left = since + kLookPatience - steward_.Now();
    if (left <= absl::ZeroDuration()) co_return nullptr;
    Hurry();
    co_await looked_.Wait(left);
  }
  co_return snapshot_;
}

void Watcher::Hurry() {
  hurried_ = true;
  memory_.look_again.Notify();
}

void Watcher::Connected() {
  memory_.connected = steward_.Now();
  memory_.sentinel_created = memory_.sentinel_unseen = false;
}

std::vector<core::Wait> Watcher::Waits(std::set<std::string>* nodes_asked) const {
  if (!snapshot_) return {};
  std::optional<NodeAnswer> own;
  return waiting_.List(*snapshot_, steward_.Now(),
                       [&](const Node& node) -> absl::StatusOr<const NodeAnswer*> {
                         if (nodes_asked != nullptr) nodes_asked->insert(node.id);
                         if (node.id != self_.node_id) return queries_.AnswerOf(node);
                         if (!own) own = queries_.OwnAnswer();
                         return &*own;
                       });
}

async::Future<> Watcher::ProvideImage() {
  const core::Repairs& repairs = steward_.policy.repairs;
  if (image_provided_.ready() &&
      (repairs.holders == core::Mode::kOn || repairs.query == core::Mode::kOn)) {
    image_provided_ = {};
    steward_.world.executor.Spawn(AwaitImage());
  }
  return image_provided_;
}

async::Task<> Watcher::AwaitImage() {
  image_trouble_ = co_await api_.ProvideHolderImage();
  image_provided_.Resolve();
}

// A holder that is rejected for want of its image lets go of a volume that a task may be starting
// on. Where a volume is mounted already, no call tells of the holder's coming.
bool Watcher::NeedsImage() const {
  return !steward_.Failures().empty() ||
         std::ranges::any_of(steward_.ledger.volumes(), [](const auto& entry) {
           return StateOf(entry.second) >= core::State::kStaged;
         });
}

async::Task<> Watcher::Watch() {
  co_await steward_.ledger.Read();
  while (!steward_.finishing) {
    const absl::Time asked = steward_.Now();
    hurried_ = false;
    const absl::Status status = co_await Look(asked);
    last_asked_ = asked;
    SetTrouble(status);
    if (!snapshot_ || !snapshot_->leads()) {
      if (memory_.connected < asked) memory_.connected.reset();
    }
    absl::Time next = asked + interval_;
    if (snapshot_) {
      next = std::min(next, RunRules());
    } else {
      findings_.clear();
      memory_.sightings.clear();
      memory_.sentinel_created = memory_.sentinel_unseen = false;
      // A manager is about to ask.
      if (!self_.manager && !steward_.Failures().empty())
        next = std::min(next, asked + absl::Seconds(1));
    }
    looked_.Notify();
    // A manager that gets no calls would otherwise never sync what it has noted.
    co_await steward_.ledger.Commit(/*sync=*/true);
    if (!hurried_) co_await memory_.look_again.Wait(next - steward_.Now());
    co_await async::Sleep(asked + std::min(interval_, kShortestInterval) - steward_.Now());
  }
}

async::Task<absl::Status> Watcher::Look(absl::Time asked) {
  const absl::StatusOr<Self> self = co_await api_.Identify();
  if (self.ok() && !self->node_id.empty() && (self_.node_id.empty() || NeedsImage()))
    ProvideImage();
  if (self.ok()) self_ = *self;
  if (!self.ok() || !self->manager) {
    snapshot_ = nullptr;
    containers_.clear();
    if (!self.ok() || self->node_id.empty()) co_return self.status();
    const absl::StatusOr<std::vector<Container>> containers =
        co_await api_.Containers(self->driver);
    if (containers.ok()) containers_ = *containers;
    queries_.Answer(containers_);
    co_return containers.status();
  }
  // Swarm may drop this node's CSI ID while its plugin is swapped, and until dockerd restarts.
  if (!IsNotedNode(steward_.ledger, self->node_id)) {
    const auto asking = steward_.world.plugin.NodeId();
    const auto csi_id = co_await asking.Within(interval_);
    Node node;
    node.id = self->node_id;
    node.name = self->name;
    if (csi_id && csi_id->ok()) node.csi_id = **csi_id;
    NoteNode(steward_.ledger, node);
  }
  const absl::StatusOr<Cluster> cluster = co_await api_.Look();
  snapshot_ = nullptr;
  if (!cluster.ok()) co_return cluster.status();
  auto snapshot = std::make_shared<ClusterSnapshot>(*self, *cluster, asked);
  if (snapshot->FindNode(self->node_id) == nullptr) {
    co_return absl::DataLossError("its list of nodes lacks this one, so it is not whole");
  }
  snapshot_ = std::move(snapshot);
  last_seen_ = asked;
  co_return absl::OkStatus();
}

absl::Time Watcher::RunRules() {
  ReconcilePass pass(steward_, api_, memory_, snapshot_);
  ReconcileNotes(pass);
  ReconcileAttachments(pass);
  ReconcilePendingAttaches(pass);
  ReconcileSentinel(pass);
  ReconcileHolders(pass);
  ReconcileNudge(pass);
  ReconcileRecords(pass);
  ReconcileGroups(pass);
  FindDelays(pass);

  waiting_.NoteRejections(*snapshot_);
  std::set<std::string> nodes_asked;
  for (const core::Wait& wait : Waits(&nodes_asked)) {
    if (!wait.host.empty() && steward_.Now() - wait.since < absl::Seconds(10)) pass.Expect();
  }
  queries_.Reconcile(pass, nodes_asked);
  pass.End();
  if (snapshot_->leads()) TraceNew(steward_.world.trace, findings_, pass.findings);
  findings_ = std::move(pass.findings);
  return pass.next_look;
}

void Watcher::SetTrouble(const absl::Status& status) {
  if (status.code() != trouble_.code()) {
    steward_.world.trace.Write(
        {.event = "notice",
         .error = base::Why(status),
         .reason = status.ok() ? "the Docker API answers"
                               : "the Docker API fails: calls pass in order, and repairs pause",
         .cause = "engine-api"});
  }
  trouble_ = status;
}

}  // namespace shim::swarm
