#include "core/calls/plugin_caller.h"

#include "core/calls/forced.h"
#include "core/ledger/creation_change.h"
#include "core/ledger/step_change.h"
#include "core/model/failover.h"
#include "core/ports/plugin.h"
#include "lib/base/text.h"

namespace shim::core {
namespace {

constexpr int kEveryNode = 1 << 30;

constexpr char kSuspects[] = "suspects";  // The queue of calls that were under way at a crash.

std::vector<std::string> CopiedVolumes(const Request& request) {
  return request.method == Method::kCreateSnapshot ? std::vector{request.volume_id}
                                                   : request.source_volumes;
}

// The volumes whose data it reads, resizes or deletes.
std::vector<std::string> ContentsUsedBy(const Request& request) {
  const bool alters =
      request.method == Method::kDelete || request.method == Method::kControllerExpand;
  return alters ? std::vector{request.volume_id} : CopiedVolumes(request);
}

bool IsHidden(const HiddenCapabilities& hidden, const Request& request) {
  switch (request.method) {
    case Method::kCreateSnapshot:
    case Method::kCreateGroupSnapshot:
      return hidden.snapshots;
    case Method::kCreate:
      return (hidden.snapshots && !request.source_snapshots.empty()) ||
             (hidden.clones && !request.source_volumes.empty());
    case Method::kControllerExpand:
    case Method::kNodeExpand:
      return hidden.resize;
    default:
      return false;
  }
}

// Whether it is asked for again and again, and no operator can stop that by removing a task.
bool IsStored(const Request& request, const SendOptions& options) {
  if (request.method == Method::kCreate || request.method == Method::kDelete) return true;
  return !options.why.cause.empty() && options.release == nullptr;
}

Detach DetachOf(const Operation& operation, const Request& request, const SendOptions& options) {
  if (options.release != nullptr) {
    return {Detach::Asker::kOperator, request.volume_id, request.node_id,
            options.release->node_gone};
  }
  if (options.failover != nullptr) {
    return {Detach::Asker::kFailover, request.volume_id, request.node_id,
            options.failover->node_id};
  }
  const bool forwarded = operation.origin == Origin::kEngine &&
                         operation.request.method == Method::kDetach && options.why.cause.empty();
  return {forwarded ? Detach::Asker::kEngine : Detach::Asker::kShim, request.volume_id,
          request.node_id};
}

}  // namespace

async::Task<Answer> PluginCaller::Send(Operation& operation, Request request, Reason why) {
  return SendWith(operation, std::move(request), {.why = std::move(why)});
}

async::Task<Answer> PluginCaller::SendWith(Operation& operation, Request request,
                                           SendOptions options) {
  const bool stored = IsStored(request, options);
  if (const std::optional<Answer> refusal = Screen(request, stored)) co_return *refusal;
  if (stored && crashes_.IsSuspect(request)) {
    co_await operation.WaitUntil(crashes_.EndOfStart(), "the pause after a crash");
    operation.Join(kSuspects);
    co_await operation.WaitFor(operation.tickets().back(),
                               "another call that was under way at a crash");
  }
  std::list<KeyedQueue::Ticket> tickets;
  co_await operation.WaitUntil(history_.PausedUntil(request), "the pause after its last failure");
  co_await QueueFor(operation, request, tickets);
  // Before the gate, whose evidence would grow old meanwhile.
  const std::optional<Reason> emulated = co_await WhyEmulate(request);
  const bool leased = IsAttachOrDetach(request.method) && !operation.IsUnwanted();
  if (leased) co_await engine_->TakeLease(operation, request);

  std::optional<Answer> answer;
  std::optional<std::string> mounted_on;
  if (request.method == Method::kDetach && !operation.IsUnwanted()) {
    const Detach detach = DetachOf(operation, request, options);
    answer = co_await PassGate(operation, request, detach);
    if (options.failover == nullptr) mounted_on = engine_->StillMountedOn(detach);
  }
  if (!answer && (operation.IsUnwanted() || (options.wanted && !options.wanted()))) {
    answer = {.code = Code::kCancelled,
              .message = "not sent: the reason for it no longer held",
              .from_shim = true};
  }
  if (!answer) {
    if (stored) crashes_.Begin(request);
    answer = co_await Call(operation, request, options.why, emulated);
    if (stored) crashes_.End(request, *answer);
  }
  operation.Leave(kSuspects);
  if (mounted_on && answer->ok()) NoteForced(ledger_, tracer_, request.volume_id, *mounted_on);
  if (leased) engine_->ReturnLease(request, *answer);
  co_return *std::move(answer);
}

std::optional<Answer> PluginCaller::Screen(const Request& request, bool stored) {
  std::optional<Answer> refusal;
  if (const std::optional<Reason> why = stored ? crashes_.Check(request) : std::nullopt) {
    tracer_.Kept(request.volume_id, *why);
    refusal = {.code = kGivenUp, .message = "csi-shim: " + why->text, .from_shim = true};
  } else if (IsHidden(policy_.hidden, request)) {
    refusal = tracer_.Refused(
        request, Code::kUnimplemented,
        {"bad-request", "this plugin must not be asked for that (hide-capabilities)"});
  } else if (std::ranges::any_of(ContentsUsedBy(request), [this](const std::string& id) {
               return slow_sources_.contains(id);
             })) {
    // Waiting in the volume's queue would hold up its attaches and mounts again.
    refusal =
        tracer_.Refused(request, Code::kAborted, {"slow-copy", "the volume is still being copied"});
  }
  if (refusal) history_.Record(request, *refusal);
  return refusal;
}

// Always in this order, so that no two calls wait for each other.
async::Task<> PluginCaller::QueueFor(Operation& operation, const Request& request,
                                     std::list<KeyedQueue::Ticket>& tickets) {
  if (IsAttachOrDetach(request.method)) {
    tickets.emplace_back(queue_, "nodes", operation, kEveryNode,
                         request.node_id.empty() ? kEveryNode : 1);
    co_await operation.WaitFor(tickets.back(), "a detach from every node");
    tickets.emplace_back(queue_, "node " + request.node_id, operation);
    co_await operation.WaitFor(tickets.back(), "an attach or detach for its node");
  }
  if (policy_.order == Order::kPlugin ||
      (policy_.order == Order::kController && !IsNodeCall(request.method))) {
    tickets.emplace_back(queue_, "plugin", operation);
    co_await operation.WaitFor(tickets.back(), "another call, as the plugin takes one at a time");
  }
  if (policy_.max_in_flight > 0) {
    tickets.emplace_back(queue_, "in flight", operation, policy_.max_in_flight);
    co_await operation.WaitFor(tickets.back(), "room under the cap on calls in flight");
  }
}

// Gives the refusal, if there is one.
async::Task<std::optional<Answer>> PluginCaller::PassGate(Operation& operation,
                                                          const Request& request,
                                                          const Detach& detach) {
  const absl::Status allowed = co_await gate_.Check(operation, detach);
  if (allowed.ok()) co_return std::nullopt;
  if (detach.asker == Detach::Asker::kEngine) {
    const bool owed = OwesUnstage(ledger_.Find(request.volume_id));
    const Answer refusal = tracer_.Refused(
        request, allowed.code(), Reason(owed ? "owed-unstage" : "guard", base::Why(allowed)));
    history_.Record(request, refusal);
    co_return refusal;
  }
  tracer_.Kept(request.volume_id, Reason("guard", "not detached from node " + request.node_id +
                                                      ": " + base::Why(allowed)));
  co_return Answer{
      .code = allowed.code(), .message = "csi-shim: " + base::Why(allowed), .from_shim = true};
}

async::Task<Answer> PluginCaller::Call(Operation& operation, const Request& request,
                                       const Reason& why, const std::optional<Reason>& emulated) {
  const bool first = !operation.started;
  if (first) operation.started = ledger_.Now();
  before_call(operation, request);
  Event event = EventFor("call", request, why);
  StepChange steps(ledger_, policy_, request, event.origin, ledger_.Now());
  CreationChange creation(ledger_, policy_, request);
  operation.waits_for = "the ledger";
  co_await ledger_.Commit(/*sync=*/true);

  operation.waits_for = "the plugin";
  std::optional<Answer> answer;
  if (emulated) {
    const bool names_volume = request.method == Method::kCreate;
    answer =
        tracer_.Answered(request, {.volume = {.id = names_volume ? request.name : ""}}, *emulated);
  } else {
    const absl::Time sent = ledger_.Now();
    if (first) event.queued = sent - operation.since;
    tracer_.Write(event);
    answer = co_await AwaitPlugin(operation, request);
    event.event = "done";
    if (event.volume_id.empty()) event.volume_id = answer->volume.id;
    event.code = answer->code;
    event.error = answer->message;
    event.duration = ledger_.Now() - sent;
    tracer_.Write(event);
    if (request.method == Method::kStage) {
      // The pauses between an engine's retries grow as long as the time that it has been trying.
      absl::Duration& grace = history_.Edit(request).stage_grace;
      grace = std::max(grace, *event.duration);
    }
    if (answer->code == Code::kNotFound) answer = co_await AcceptIfGone(request, *answer);
  }

  steps.End(answer->code, ledger_.Now());
  history_.Edit(request).last_call[PlaceOf(request)] = ledger_.Now();
  // A create has not succeeded until CreateRule has checked its answer.
  if (!answer->ok() || request.method != Method::kCreate) history_.Record(request, *answer);
  creation.End(*answer);
  after_call(request.volume_id);
  // No later call would put the record right, should the process die just after the answer.
  if (answer->ok() && (request.method == Method::kDelete || request.method == Method::kDetach)) {
    co_await ledger_.Commit(/*sync=*/false);
  }
  co_return *std::move(answer);
}

// A plugin that copies files starts afresh when it is asked again, and the call that was given up
// goes on beside that. So a copy has no time limit, but it stops holding up other calls.
async::Task<Answer> PluginCaller::AwaitPlugin(Operation& operation, const Request& request) {
  const std::vector<std::string> sources = CopiedVolumes(request);
  if (sources.empty() && (request.method != Method::kCreate || request.source_snapshots.empty()))
    co_return co_await world_.plugin.Send(request, policy_.call_timeout);
  const async::Future<Answer> answer = world_.plugin.Send(request, absl::InfiniteDuration());
  if (const std::optional<Answer> in_time = co_await answer.Within(policy_.call_timeout))
    co_return *in_time;
  tracer_.Write(EventFor("notice", request,
                         {"slow-copy",
                          "this copy outlasts call-timeout, and goes on; its source "
                          "can move meanwhile, but not be copied, grown or deleted"}));
  operation.Leave(kSuspects);
  for (const std::string& id : sources) {
    slow_sources_.insert(id);
    operation.Leave(VolumeKey(id));
  }
  const Answer late = co_await answer;
  for (const std::string& id : sources) slow_sources_.erase(id);
  co_return late;
}

// The shim answers for a step that the plugin lacks, and that the engine may have been told it has.
async::Task<std::optional<Reason>> PluginCaller::WhyEmulate(const Request& request) {
  const Method method = request.method;
  const bool stages = method == Method::kStage || method == Method::kUnstage;
  const bool creates = method == Method::kCreate || method == Method::kDelete;
  if (!engine_->traits().asks_once || !(IsAttachOrDetach(request.method) || stages || creates))
    co_return std::nullopt;
  const absl::StatusOr<PluginFacts> facts = co_await world_.plugin.Facts();
  if (!facts.ok() || (stages ? facts->stages : creates ? facts->controller : facts->attaches))
    co_return std::nullopt;
  if (stages) co_return Reason("no-stage", "the plugin has no stage step");
  if (creates)
    co_return Reason("no-controller", "the plugin has no controller, so a name is its own ID");
  co_return Reason("no-attach", "the plugin has no attach step, so the shim only notes the node");
}

// Undoing what is already gone succeeds.
async::Task<Answer> PluginCaller::AcceptIfGone(const Request& request, Answer answer) {
  std::string reason;
  if (request.method == Method::kDelete || request.method == Method::kDeleteSnapshot ||
      request.method == Method::kDeleteGroupSnapshot) {
    reason = "there is nothing left to delete";
  } else if (request.method == Method::kDetach && policy_.detach_not_found_ok) {
    reason = "from this plugin, NOT_FOUND means detached";
  } else if (request.method == Method::kUnstage || request.method == Method::kUnpublish) {
    const std::shared_ptr<const MountTable> table = co_await world_.host.Mounts();
    if (table && !IsMounted(*table, PlaceOf(request))) reason = "nothing is mounted there";
  }
  if (reason.empty()) co_return answer;
  co_return tracer_.Answered(request, Answer(), Reason("already-gone", reason));
}

}  // namespace shim::core
