#include "engines/swarm/watcher.h"

#include <algorithm>

#include "core/ports/plugin.h"
#include "engines/swarm/disks/sizes.h"
#include "engines/swarm/disks/snapshots.h"
#include "engines/swarm/explain/report.h"
#include "engines/swarm/repairs/detaches.h"
#include "engines/swarm/repairs/pending_attaches.h"
#include "engines/swarm/repairs/placement.h"
#include "engines/swarm/repairs/replace.h"
#include "engines/swarm/repairs/wake.h"
#include "engines/swarm/sharing/grants.h"
#include "engines/swarm/sharing/holders.h"
#include "engines/swarm/state/notes.h"
#include "engines/swarm/state/rest.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kShortestInterval = absl::Milliseconds(400);
constexpr absl::Duration kLookPatience = absl::Seconds(8);
constexpr absl::Duration kSurveyPatience = absl::Seconds(6);
constexpr absl::Duration kCalmBeforeRest = absl::Seconds(10);
constexpr absl::Duration kLongestRest = absl::Minutes(1);
// A node without the image cannot answer a query.
constexpr absl::Duration kImageCheckInterval = absl::Seconds(10);

void TraceNew(const core::Tracer& trace, const Findings& before, const Findings& now) {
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

Watcher::Watcher(const core::Services& core, Api& api, absl::Duration interval)
    : core_(core), api_(api), interval_(interval), stirred_(core.executor.Now()) {
  core.executor.Spawn(Watch());
}

async::Task<std::shared_ptr<const ClusterView>> Watcher::Fresh() {
  const absl::Time since = core_.executor.Now();
  while (last_asked_ <= since) {
    const absl::Duration left = since + kLookPatience - core_.executor.Now();
    if (left <= absl::ZeroDuration()) co_return nullptr;
    Hurry();
    co_await looked_.Wait(left);
  }
  co_return view_;
}

async::Task<> Watcher::Survey() {
  const absl::Time end = core_.executor.Now() + kSurveyPatience;
  queries_.BeginSurvey();
  if (resting_) co_await Fresh();
  while (view_ && !queries_.HasAllAnswers(*view_) && core_.executor.Now() < end) {
    Hurry();
    co_await looked_.Wait(end - core_.executor.Now());
  }
}

async::Task<bool> Watcher::HasPermit(std::string volume_id) {
  const absl::Time since = core_.executor.Now();
  co_await Fresh();
  co_return last_asked_ > since&& trouble_.ok() &&
      queries_.own_requests().permits.contains(volume_id);
}

void Watcher::Hurry() {
  hurried_ = true;
  state_.changed.Notify();
}

void Watcher::Stir() {
  stirred_ = core_.executor.Now();
  if (resting_) Hurry();
}

void Watcher::Refresh() {
  if (resting_ && core_.executor.Now() - last_asked_ >= interval_) Hurry();
}

void Watcher::Connected() {
  state_.connected = core_.executor.Now();
  state_.sentinel_created = state_.sentinel_unseen = false;
}

void Watcher::KnowsCapabilities() {
  knows_capabilities_ = true;
  kOldCapabilities.Erase(core_.ledger, "");
}

bool Watcher::HasOldCapabilities() const {
  return view_ && view_->leads() && state_.connected && !knows_capabilities_ &&
         kOldCapabilities.Has(core_.ledger, "");
}

std::vector<core::Wait> Watcher::Waits(std::set<std::string>* nodes_asked) const {
  if (!view_) return {};
  std::optional<NodeAnswer> own;
  return waiting_.List(*view_, core_.executor.Now(),
                       [&](const Node& node) -> absl::StatusOr<const NodeAnswer*> {
                         if (nodes_asked != nullptr) nodes_asked->insert(node.id);
                         if (node.id != self_.node_id) return queries_.AnswerOf(node);
                         if (!own) own = queries_.OwnAnswer();
                         return &*own;
                       });
}

async::Future<> Watcher::ProvideImage() {
  const core::Repairs& repairs = core_.policy.repairs;
  if (image_provided_.ready() &&
      (repairs.holders == core::Mode::kOn || repairs.query == core::Mode::kOn)) {
    image_provided_ = {};
    image_checked_ = core_.executor.Now();
    core_.executor.Spawn(AwaitImage());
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
  return core_.executor.Now() - image_checked_ >= kImageCheckInterval ||
         !core_.history.Failures().empty() ||
         std::ranges::any_of(core_.ledger.volumes(), [](const auto& entry) {
           return LevelOf(entry.second) >= core::Level::kStaged;
         });
}

async::Task<> Watcher::Watch() {
  co_await core_.ledger.Read();
  if (knows_capabilities_) {
    kOldCapabilities.Erase(core_.ledger, "");
  } else if (core_.ledger.was_behind() || kNodes.Keys(core_.ledger).empty()) {
    kOldCapabilities.Set(core_.ledger, "");
  }
  while (!core_.operations.stopping) {
    const absl::Time asked = core_.executor.Now();
    hurried_ = false;
    const absl::Status status = co_await Poll(asked);
    last_asked_ = asked;
    SetTrouble(status);
    if (!view_ || !view_->leads()) {
      if (state_.connected < asked) state_.connected.reset();
    }
    absl::Time next = asked + kLongestRest;
    if (view_) {
      next = std::min(next, RunRules());
    } else {
      findings_.clear();
      state_.scheduler.ForgetFindings();
      state_.sentinel_created = state_.sentinel_unseen = false;
      // A manager is about to ask.
      if (!self_.manager && !core_.history.Failures().empty())
        next = std::min(next, asked + absl::Seconds(1));
    }
    if (status.ok()) expansion_.Reconcile(queries_.own_requests().sizes);
    looked_.Notify();
    // A manager that gets no calls would otherwise never sync what it has noted.
    co_await core_.ledger.Commit(/*sync=*/true);
    if (MayRest()) {
      co_await StirOnEvents();
    } else {
      stirred_ = asked;
    }
    if (asked - stirred_ >= kCalmBeforeRest) {
      co_await Rest(next);
    } else if (!hurried_) {
      co_await state_.changed.Wait(std::min(next, asked + interval_) - core_.executor.Now());
    }
    co_await async::Sleep(asked + std::min(interval_, kShortestInterval) - core_.executor.Now());
  }
}

bool Watcher::MayRest() const {
  const auto is_passing = [](const Container& one) { return one.query || !one.started; };
  return trouble_.ok() && image_trouble_.ok() && !self_.node_id.empty() && findings_.empty() &&
         core_.operations.all().empty() && core_.history.Failures().empty() &&
         !queries_.IsSurveying() && !HasOldCapabilities() && !state_.scheduler.IsBusy("") &&
         (view_ ? IsAtRest(*view_) : std::ranges::none_of(containers_, is_passing));
}

async::Task<> Watcher::Rest(absl::Time until) {
  resting_ = true;
  while (!hurried_ && !core_.operations.stopping) {
    co_await state_.changed.Wait(std::min(interval_, until - core_.executor.Now()));
    if (hurried_ || core_.executor.Now() >= until) break;
    co_await StirOnEvents();
  }
  resting_ = false;
}

// The poll after an event may not show what follows from it: Swarm makes a service's tasks later,
// and the image is not checked every time. So an event also puts off a rest that has not begun.
async::Task<> Watcher::StirOnEvents() {
  const absl::StatusOr<bool> events = co_await api_.HasEvents();
  if (events.value_or(true)) Stir();
}

async::Task<absl::Status> Watcher::Poll(absl::Time asked) {
  const absl::StatusOr<Self> self = co_await api_.Identify();
  if (self.ok() && !self->node_id.empty() && NeedsImage()) ProvideImage();
  if (self.ok()) self_ = *self;
  if (!self.ok() || !self->manager) {
    view_ = nullptr;
    containers_.clear();
    if (!self.ok() || self->node_id.empty()) co_return self.status();
    const absl::StatusOr<std::vector<Container>> containers =
        co_await api_.Containers(self->driver);
    if (containers.ok()) containers_ = *containers;
    queries_.Answer(containers_);
    co_return containers.status();
  }
  // Swarm may drop this node's CSI ID while its plugin is swapped, and until dockerd restarts.
  if (!kNodes.Has(core_.ledger, self->node_id)) {
    const auto asking = core_.plugin.NodeId();
    const auto csi_id = co_await asking.Within(interval_);
    if (csi_id && csi_id->ok()) kNodes.Set(core_.ledger, self->node_id, {**csi_id, self->name});
  }
  const absl::StatusOr<Cluster> cluster = co_await api_.Poll();
  view_ = nullptr;
  if (!cluster.ok()) co_return cluster.status();
  auto view = std::make_shared<ClusterView>(*self, *cluster, asked,
                                            queries_.TopologiesFor(*self, *cluster));
  if (view->FindNode(self->node_id) == nullptr) {
    co_return absl::DataLossError("its list of nodes lacks this one, so it is not whole");
  }
  view_ = std::move(view);
  co_return absl::OkStatus();
}

absl::Time Watcher::RunRules() {
  ReconcilePass pass = {
      core_.policy, core_.ledger, core_.history, core_.tracer,
      api_,         state_,       view_,         view_->leads() && !core_.operations.stopping};
  state_.scheduler.BeginPass(view_->asked);
  ReconcileNotes(pass);
  NoteKeptDisks(pass);
  ReconcileAttachments(pass, core_.attaches);
  ReconcilePendingAttaches(pass, core_.attaches);
  ReconcileSentinel(pass, core_.plugin);
  ReconcilePlacement(pass);
  ReconcileHolders(pass);
  ReconcileNudge(pass);
  ReconcileRecords(pass, core_.plugin);
  ReconcileGroups(pass);
  deferrals_.Reconcile(pass);
  FindDelays(pass);
  FindExcessUsers(pass);

  waiting_.Note(*view_);
  std::set<std::string> nodes_asked;
  for (const core::Wait& wait : Waits(&nodes_asked)) {
    if (!wait.host.empty() && core_.executor.Now() - wait.since < absl::Seconds(10)) pass.Expect();
  }
  RequestsByNode requests;
  for (const std::string& node_id : nodes_asked) requests.try_emplace(node_id);
  GrantPermits(pass, requests);
  const OwnCalls calls = {core_.plugin, core_.ledger, core_.operations, core_.caller, api_,
                          state_,       view_};
  ReconcileSizes(pass, calls, queries_, requests);
  ReconcileVolumeSnapshots(pass, calls);
  queries_.Reconcile(pass, std::move(requests));
  state_.scheduler.EndPass();
  if (view_->leads()) TraceNew(core_.tracer, findings_, pass.findings);
  findings_ = std::move(pass.findings);
  return std::min(pass.next_poll, state_.scheduler.next_due());
}

void Watcher::SetTrouble(const absl::Status& status) {
  if (status.code() != trouble_.code()) {
    core_.tracer.Write({.event = "notice",
                        .error = base::Why(status),
                        .reason = status.ok() ? "the Docker API answers"
                                              : "the Docker API fails: repairs pause, and so does "
                                                "each call that the shim has to check",
                        .cause = "engine-api"});
  }
  trouble_ = status;
}

}  // namespace shim::swarm
