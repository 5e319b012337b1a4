// The way of one call to the plugin and back.
#include "base/text.h"
#include "core/engine.h"
#include "core/ledger/step_change.h"
#include "core/rules/create.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstPause = absl::Milliseconds(100);
constexpr absl::Duration kLongestPause = absl::Seconds(3);
constexpr absl::Duration kLastingFailure = absl::Seconds(3);
constexpr int kEveryNode = 1 << 30;

bool TouchesNode(const Request& request) {
  return request.method == Method::kAttach || request.method == Method::kDetach;
}

}  // namespace

async::Task<Answer> Steward::Send(Operation& operation, Request request, Why why) {
  std::list<Lines::Place> places;
  co_await operation.WaitUntil(PausedUntil(operation, request), "the pause after its last failure");
  co_await QueueFor(operation, request, places);
  const bool leased = TouchesNode(request) && !operation.IsUnwanted();
  absl::Status allowed;
  if (leased) allowed = co_await engine->TakeLease(operation, request);

  Answer answer = Refusal(Code::kCancelled, "not sent: the reason for it no longer held");
  if (!allowed.ok()) {
    answer = Refusal(allowed.code(), "csi-shim: " + base::Why(allowed));
    Remember(operation, request, answer);
    const Why guard("guard", base::Why(allowed));
    if (why.cause.empty()) {
      Say(request, answer, guard);
    } else {
      Keep(request.volume_id, guard);
    }
  } else if (!operation.IsUnwanted() && (!why.still_holds || why.still_holds())) {
    answer = co_await Call(operation, request, why);
  }
  if (leased) engine->ReturnLease(request, answer);
  co_return answer;
}

absl::Time Steward::PausedUntil(const Operation& operation, const Request& request) const {
  const auto known = recent.find(operation.line());
  if (known == recent.end()) return absl::InfinitePast();
  const auto failure = known->second.failures.find({request.method, PlaceOf(request)});
  return failure == known->second.failures.end() ? absl::InfinitePast() : failure->second.retry_at;
}

// Always in this order, so that no two calls wait for each other.
async::Task<> Steward::QueueFor(Operation& operation, const Request& request,
                                std::list<Lines::Place>& places) {
  if (TouchesNode(request)) {
    places.emplace_back(lines, "nodes", operation, kEveryNode,
                        request.node_id.empty() ? kEveryNode : 1);
    co_await operation.WaitFor(places.back(), "a detach from every node");
    places.emplace_back(lines, "node " + request.node_id, operation);
    co_await operation.WaitFor(places.back(), "an attach or detach for its node");
  }
  if (policy.order == Order::kPlugin ||
      (policy.order == Order::kController && !IsNodeCall(request.method))) {
    places.emplace_back(lines, "plugin", operation);
    co_await operation.WaitFor(places.back(), "another call, as the plugin takes one at a time");
  }
  if (policy.max_in_flight > 0) {
    places.emplace_back(lines, "in flight", operation, policy.max_in_flight);
    co_await operation.WaitFor(places.back(), "room under the cap on calls in flight");
  }
}

async::Task<Answer> Steward::Call(Operation& operation, const Request& request, const Why& why) {
  const bool first = !std::exchange(operation.started, true);
  on_change(operation);
  Event event = EventFor("call", request, why);
  StepChange steps(ledger, policy, request, event.origin, Now());
  CreationChange creation(*this, request);
  operation.waits_for = "the ledger";
  co_await ledger.Commit(/*sync=*/true);

  operation.waits_for = "the plugin";
  const std::optional<Answer> stood_in = co_await StandIn(request);
  Answer answer = stood_in.value_or(Answer());
  if (!stood_in) {
    const absl::Time sent = Now();
    if (first) event.queued = sent - operation.since;
    world.trace.Write(event);
    answer = co_await world.plugin.Send(request, policy.call_timeout);
    event.event = "done";
    if (event.volume_id.empty()) event.volume_id = answer.volume.id;
    event.code = answer.code;
    event.error = answer.message;
    event.duration = Now() - sent;
    world.trace.Write(event);
    if (request.method == Method::kStage) {
      // The pauses between an engine's retries grow as long as the time that it has been trying.
      absl::Duration& patience = RecentIn(operation.line()).stage_patience;
      patience = std::max(patience, *event.duration);
    }
    if (answer.code == Code::kNotFound) answer = co_await Forgive(request, answer);
  }

  steps.End(answer.code, Now());
  // A create has not succeeded until its answer has been checked.
  if (!answer.ok() || request.method != Method::kCreate) Remember(operation, request, answer);
  RecentIn(operation.line()).last_call[PlaceOf(request)] = Now();
  creation.End(answer);
  on_debt(request.volume_id);
  // No later call would put the record right, should the process die just after the answer.
  if (answer.ok() && (request.method == Method::kDelete || request.method == Method::kDetach)) {
    co_await ledger.Commit(/*sync=*/false);
  }
  co_return answer;
}

// Answers for a step that the plugin lacks, and that the engine may have been told it has.
async::Task<std::optional<Answer>> Steward::StandIn(const Request& request) {
  const Method method = request.method;
  const bool stages = method == Method::kStage || method == Method::kUnstage;
  const bool creates = method == Method::kCreate || method == Method::kDelete;
  if (!engine->traits().asks_once || !(TouchesNode(request) || stages || creates)) {
    co_return std::nullopt;
  }
  const absl::StatusOr<PluginFacts> facts = co_await world.plugin.Facts();
  if (!facts.ok() || (stages ? facts->stages : creates ? facts->controller : facts->attaches)) {
    co_return std::nullopt;
  }
  Answer answer;
  Why why("no-attach", "the plugin has no attach step, so the shim only notes the node");
  if (stages) why = Why("no-stage", "the plugin has no stage step");
  if (creates) why = Why("no-controller", "the plugin has no controller, so a name is its own ID");
  if (creates) answer.volume.id = request.name;
  co_return Say(request, answer, why);
}

// Undoing what is already gone succeeds.
async::Task<Answer> Steward::Forgive(const Request& request, Answer answer) {
  std::string reason;
  if (request.method == Method::kDelete || request.method == Method::kDeleteSnapshot ||
      request.method == Method::kDeleteGroupSnapshot) {
    reason = "there is nothing left to delete";
  } else if (request.method == Method::kDetach && policy.detach_not_found_ok) {
    reason = "from this plugin, NOT_FOUND means detached";
  } else if (request.method == Method::kUnstage || request.method == Method::kUnpublish) {
    const std::shared_ptr<const MountTable> table = co_await world.host.Mounts();
    if (table && !IsMounted(*table, PlaceOf(request))) reason = "nothing is mounted there";
  }
  if (reason.empty()) co_return answer;
  co_return Say(request, Answer(), Why("already-gone", reason));
}

void Steward::Remember(const Operation& operation, const Request& request, const Answer& answer) {
  Recent& lately = RecentIn(operation.line());
  const std::pair key(request.method, PlaceOf(request));
  if (request.method == Method::kAttach) {
    lately.lost_attach = IsUncertain(answer.code) ? std::make_shared<Request>(request) : nullptr;
  }
  if (answer.ok()) {
    lately.failures.erase(key);
    // Nobody retries a step that has been undone.
    const bool left = request.method == Method::kUnpublish;
    std::erase_if(lately.failures, [&](const auto& failure) {
      const auto& [method, place] = failure.first;
      if (method == Method::kAttach) {
        return left || (request.method == Method::kDetach && place == request.node_id);
      }
      return left && (method == Method::kStage || method == Method::kPublish);
    });
    return;
  }
  Recent::Failure& failure = lately.failures[key];
  const absl::Time since = failure.call.IsRetried(Now()) ? failure.call.since : Now();
  failure.call = {request.method,
                  request.volume_id,
                  request.name,
                  request.node_id,
                  Name(request.method) + ": " + Describe(answer),
                  since,
                  Now(),
                  Now() - since >= kLastingFailure};
  failure.code = answer.code;
  failure.pause = Doubled(failure.pause, kFirstPause, kLongestPause);
  failure.retry_at = Now() + failure.pause;
  NoteError(request, answer);
}

std::vector<FailingCall> Steward::Failures() const {
  std::vector<FailingCall> calls;
  for (const auto& [line, lately] : recent) {
    for (const auto& [key, failure] : lately.failures) {
      if (failure.call.IsRetried(Now())) calls.push_back(failure.call);
    }
  }
  std::ranges::sort(calls, {}, &FailingCall::since);
  return calls;
}

void Steward::NoteError(const Request& request, const Answer& answer) {
  Recent& lately = RecentIn(LinesOf(request, ledger).front());
  lately.last_error = Name(request.method) + ": " + Describe(answer);
  lately.last_error_time = Now();
}

}  // namespace shim::core
