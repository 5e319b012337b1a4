#include "core/calls/dispatcher.h"

#include <algorithm>

#include "core/calls/history.h"

namespace shim::core {
namespace {

constexpr absl::Duration kFirstLook = absl::Milliseconds(2);
constexpr absl::Duration kLongestLook = absl::Milliseconds(100);

}  // namespace

CallerId Dispatcher::Accept(Request request, std::function<void(const Answer&)> reply) {
  const CallerId caller = ++last_caller_;
  const auto limit = static_cast<size_t>(policy_.queue_limit);
  if (std::max(callers_.size(), operations_.all().size()) >= limit) {
    const std::string reason =
        "the limit of " + std::to_string(limit) + " waiting calls (queue-limit) is reached";
    reply(tracer_.Refused(request, Code::kResourceExhausted, Reason("queue-full", reason)));
    return caller;
  }
  Operation* operation = FindEqual(request);
  if (operation != nullptr) {
    Event event = EventFor("joined", request, Reason());
    event.reason = "an equal request is under way";
    if (!operation->deferred) tracer_.Write(event);
  } else {
    auto own = std::make_unique<Operation>(operations_, std::move(request), Origin::kEngine);
    operation = own.get();
    executor_.Spawn(Serve(std::move(own)));
  }
  operation->callers[caller] = std::move(reply);
  callers_[caller] = operation;
  if (engine_->traits().defers && !IsNodeCall(operation->request.method))
    executor_.Spawn(DeferIfSlow(caller));
  return caller;
}

async::Task<> Dispatcher::DeferIfSlow(CallerId caller) {
  const absl::Time since = executor_.Now();
  std::optional<Answer> answer;
  for (absl::Duration pause; !answer;) {
    pause = Doubled(pause, kFirstLook, kLongestLook);
    co_await async::Sleep(pause);
    if (!callers_.contains(caller) || !callers_.at(caller)->may_defer) co_return;
    answer = engine_->Defer(*callers_.at(caller), executor_.Now() - since);
  }
  Operation& operation = *callers_.at(caller);
  const auto reply = operation.callers.at(caller);
  CallerLeft(caller);
  if (!std::exchange(operation.deferred, true) && !operation.IsUnwanted()) {
    Event event = EventFor("deferred", operation.request, Reason());
    event.reason = "it goes on in the background, and the engine is told to try again";
    tracer_.Write(event);
  }
  reply(*answer);
}

void Dispatcher::CallerLeft(CallerId caller) {
  const auto known = callers_.extract(caller);
  if (known.empty()) return;
  known.mapped()->callers.erase(caller);
  known.mapped()->Wake();
}

// An equal call, with no other of the engine's queued after it. The shim's own work does not come
// between them, since it looks at the volume afresh once it is ready.
Operation* Dispatcher::FindEqual(const Request& request) const {
  Operation* last_call = nullptr;
  for (const std::string& key : QueueKeysOf(request, ledger_)) {
    const std::list<KeyedQueue::Ticket*>& queue = operations_.queue.In(key);
    const auto last =
        std::find_if(queue.rbegin(), queue.rend(), [](const KeyedQueue::Ticket* ticket) {
          return ticket->operation().origin == Origin::kEngine && !ticket->operation().IsUnwanted();
        });
    if (last == queue.rend()) continue;
    if (last_call != nullptr && last_call != &(*last)->operation()) return nullptr;
    last_call = &(*last)->operation();
  }
  const bool equal = last_call != nullptr && last_call->request.method == request.method &&
                     last_call->request.digest == request.digest;
  return equal ? last_call : nullptr;
}

async::Task<> Dispatcher::Serve(std::unique_ptr<Operation> operation) {
  const Request& request = operation->request;
  const Answer answer = co_await Decide(*operation);
  if (operation->IsUnwanted()) {
    Event event = EventFor("dropped", request, Reason());
    event.reason = "its caller left before it was sent";
    if (!operation->deferred) tracer_.Write(event);
    co_return;
  }
  if (request.method == Method::kStage && answer.ok() && !operation->callers.empty()) {
    co_await before_stage_reply(*operation);
  }
  if (operation->deferred) engine_->OnDeferredEnd(*operation);
  if ((answer.ok() || operation->deferred) && operation->callers.empty()) {
    Kept kept = {request.method,   request.digest,  request.node_id,    request.access, answer, {},
                 operation->since, executor_.Now(), operation->deferred};
    for (const KeyedQueue::Ticket& ticket : operation->tickets()) kept.keys.push_back(ticket.key());
    if (!answer.volume.id.empty()) kept.keys.push_back(VolumeKey(answer.volume.id));
    kept_.push_back(std::move(kept));
    if (kept_.size() > static_cast<size_t>(policy_.queue_limit)) kept_.pop_front();
  }
  for (const auto& [caller, reply] : std::exchange(operation->callers, {})) {
    callers_.erase(caller);
    reply(answer);
  }
}

async::Task<Answer> Dispatcher::Decide(Operation& operation) {
  Engine& engine = *engine_;
  std::optional<Answer> answer;
  if (!operation.IsReady()) answer = co_await engine.Precheck(operation.request);
  if (answer) co_return *answer;
  co_await operation.Wait();
  co_await ledger_.Read();
  if (operation.IsUnwanted()) co_return Refusal(Code::kCancelled, "");

  operation.waits_for = "the shim's checks";
  answer = co_await TakeKept(operation);
  if (!answer) {
    answer = co_await engine.Precheck(operation.request);
    if (answer) co_return *answer;
  }
  ForgetAnswers(operation, operation.request);
  if (!answer) answer = co_await engine.Handle(operation, operation.request);
  co_return *answer;
}

async::Task<std::optional<Answer>> Dispatcher::TakeKept(Operation& operation) {
  const Request& request = operation.request;
  const auto found = std::ranges::find_if(kept_, [&](const Kept& one) {
    return one.method == request.method && one.digest == request.digest;
  });
  if (found == kept_.end()) co_return std::nullopt;
  const Kept kept = std::move(*found);
  kept_.erase(found);
  // What has cost the call its outcome once could do so in every round.
  operation.may_defer = !kept.deferred;
  if (kept.outdated) co_return std::nullopt;
  bool holds = IsNodeCall(request.method) || !engine_->traits().several_controllers;
  if (kept.deferred) holds = co_await engine_->MayReplay(request);
  if (!holds || executor_.Now() > kept.expires() || plugin_lost_ >= kept.ended ||
      (!IsNodeCall(request.method) && ledger_.sole_controller_since() > kept.sent)) {
    co_return std::nullopt;
  }
  if (kept.deferred) co_return kept.answer;
  co_return tracer_.Answered(
      request, kept.answer,
      Reason("late-success", "the same request succeeded after its caller had left"));
}

// Whether a call on the same volume leaves this outcome true. Nodes that share a volume would
// otherwise discard each other's attaches without end. Some plugins take a single-node volume from
// its node whichever node a call names.
bool Dispatcher::Kept::Outlasts(const Request& call) const {
  if (!IsAttachOrDetach(method) || call.method == Method::kDelete) return false;
  if (!IsAttachOrDetach(call.method)) return true;
  const bool other_node = !node_id.empty() && !call.node_id.empty() && call.node_id != node_id;
  const bool exclusive = method == Method::kAttach && IsSingleNode(access);
  return other_node && !exclusive;
}

void Dispatcher::ForgetAnswers(const Operation& operation, const Request& call) {
  // A snapshot's ID is not known here, so its delete may concern any that was created.
  const bool snapshots = operation.request.method == Method::kDeleteSnapshot ||
                         operation.request.method == Method::kDeleteGroupSnapshot;
  const auto is_outdated = [&](const Kept& kept) {
    if (kept.Outlasts(call)) return false;
    if (snapshots &&
        (kept.method == Method::kCreateSnapshot || kept.method == Method::kCreateGroupSnapshot)) {
      return true;
    }
    return std::ranges::any_of(operation.tickets(), [&](const KeyedQueue::Ticket& ticket) {
      return std::ranges::count(kept.keys, ticket.key()) > 0;
    });
  };
  for (Kept& kept : kept_) kept.outdated = kept.outdated || is_outdated(kept);
  std::erase_if(kept_, [](const Kept& kept) { return kept.outdated && !kept.deferred; });
}

void Dispatcher::PluginLost() { plugin_lost_ = executor_.Now(); }

void Dispatcher::Expire() {
  std::erase_if(kept_, [&](const Kept& kept) { return executor_.Now() > kept.expires(); });
}

}  // namespace shim::core
