#include "engines/swarm/watcher.h"

#include <algorithm>

#include "core/ports/plugin.h"
#include "engines/swarm/rules.h"
#include "engines/swarm/sharing/evictions.h"
#include "engines/swarm/state/named_users.h"
#include "engines/swarm/state/notes.h"
#include "engines/swarm/state/rest.h"
#include "lib/base/text.h"

namespace shim::swarm {
namespace {

constexpr absl::Duration kShortestInterval = absl::Milliseconds(400);
constexpr absl::Duration kLookPatience = absl::Seconds(8);
constexpr absl::Duration kSurveyPatience = absl::Seconds(6);
constexpr absl::Duration kCalmBeforeRest = absl::Seconds(10);
// An election takes longer.
constexpr absl::Duration kLongestGap = absl::Seconds(8);
// Swarm calls a silent node down after this long, and a new leader after twice as long.
constexpr absl::Duration kUsualSilence = absl::Seconds(15);
constexpr absl::Duration kLongestRest = absl::Minutes(1);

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
  core.executor.Spawn(HurryOnQueries());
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

async::Task<bool> Watcher::Look() {
  const absl::Time since = core_.executor.Now();
  co_await Fresh();
  co_return trouble_.ok() && last_asked_ > since;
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

std::vector<core::Wait> Watcher::Waits() const {
  if (!view_) return {};
  return waiting_.List(*view_, core_.executor.Now(),
                       [this](const Node& node) { return queries_.RecentAnswerOf(node); });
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
      next = std::min(next, Reconcile());
    } else {
      findings_.clear();
      if (asked - last_view_time_ > kLongestGap) facts_.down_since.clear();
      state_.scheduler.ForgetFindings();
      state_.sentinel_created = state_.sentinel_unseen = false;
      // A manager is about to ask.
      if (!self_.manager && !core_.history.Failures().empty())
        next = std::min(next, asked + absl::Seconds(1));
    }
    if (status.ok() && !IsStandalone()) CarryOutRequests();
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
  return trouble_.ok() && image_.trouble().ok() && !reconnect_.IsPending() &&
         !self_.node_id.empty() && findings_.empty() && core_.operations.all().empty() &&
         core_.history.Failures().empty() && !queries_.IsSurveying() && !HasOldCapabilities() &&
         !state_.scheduler.IsBusy("") &&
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

// An operator or a mount waits for the answer. The polls find a query too, but later.
async::Task<> Watcher::HurryOnQueries() {
  while (!core_.operations.stopping) {
    if (!trouble_.ok() || self_.manager || IsStandalone()) {
      co_await looked_.Wait();
    } else if ((co_await api_.AwaitQuery()).value_or(false)) {
      Hurry();
      co_await looked_.Wait();
    } else {
      co_await async::Sleep(interval_);
    }
  }
}

async::Task<absl::Status> Watcher::Poll(absl::Time asked) {
  const absl::StatusOr<Self> self = co_await api_.Identify();
  if (self.ok() && !self->node_id.empty()) image_.Check();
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
  NoteNodes(*cluster, asked);
  auto view = std::make_shared<ClusterView>(*self, WithNamedUsers(*cluster), asked, facts_,
                                            core_.policy, state_.named);
  if (view->FindNode(self->node_id) == nullptr) {
    co_return absl::DataLossError("its list of nodes lacks this one, so it is not whole");
  }
  view_ = std::move(view);
  co_return absl::OkStatus();
}

void Watcher::NoteNodes(const Cluster& cluster, absl::Time asked) {
  queries_.Update(facts_, self_, cluster);
  const auto facts = core_.plugin.Facts();
  if (facts.ready() && facts.value().ok()) facts_.plugin_attaches = facts.value()->attaches;
  const auto leader = std::ranges::find_if(*cluster.nodes, &Node::leader);
  if (leader != cluster.nodes->end() && std::exchange(leader_, leader->id) != leader->id)
    facts_.down_since.clear();
  const auto before = std::exchange(facts_.down_since, {});
  for (const Node& node : *cluster.nodes) {
    if (node.up && node.ready) continue;
    absl::Time since = node.up ? asked + kUsualSilence : asked;
    const auto known = before.find(node.id);
    if (known != before.end() &&
        (known->second.second.up || known->second.second.version == node.version)) {
      since = std::min(since, known->second.first);
    }
    facts_.down_since[node.id] = {since, node};
  }
  last_view_time_ = asked;
}

void Watcher::CarryOutRequests() {
  expansion_.Reconcile(requests().sizes);
  on_requests(requests());
  if (!requests().tasks_to_stop.empty())
    core_.executor.Spawn(Evict(core_.tracer, api_, requests().tasks_to_stop));
  const auto is_task = [](const Container& one) { return !one.task_id.empty(); };
  reconnect_.SawOwnNode(!view_ || view_->FindNode(self_.node_id)->up);
  reconnect_.Reconcile(requests(), !self_.manager && std::ranges::none_of(containers_, is_task));
  queries_.SetUnmounted(reconnect_.RepeatedUnmounts());
}

absl::Time Watcher::Reconcile() {
  ReconcilePass pass = {core_, api_, state_, view_, view_->leads() && !core_.operations.stopping};
  const OwnCalls calls = {core_, api_, state_, view_, self_.driver};
  state_.scheduler.BeginPass(view_->asked);
  RunRules(pass, {calls, deferrals_, waiting_, queries_});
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
