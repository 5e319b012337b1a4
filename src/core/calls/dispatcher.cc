#include "core/calls/dispatcher.h"

#include <algorithm>

#include "core/engine.h"
#include "core/rules/stage.h"

namespace shim::core {

CallerId Dispatcher::Accept(Request request, std::function<void(const Answer&)> reply) {
  const CallerId caller = ++last_caller_;
  const auto limit = static_cast<size_t>(steward_.policy.queue_limit);
  if (std::max(callers_.size(), steward_.operations.size()) >= limit) {
    const std::string reason =
        "the limit of " + std::to_string(limit) + " waiting calls (queue-limit) is reached";
    reply(steward_.Say(request, Refusal(Code::kResourceExhausted, "csi-shim: " + reason),
                       Why("queue-full", reason)));
    return caller;
  }
  Operation* operation = Twin(request);
  if (operation != nullptr) {
    Event event = EventFor("joined", request, Why());
    event.reason = "an equal request is under way";
    steward_.world.trace.Write(event);
  } else {
    auto own = std::make_unique<Operation>(steward_, std::move(request), Origin::kEngine);
    operation = own.get();
    steward_.world.executor.Spawn(Serve(std::move(own)));
  }
  operation->callers[caller] = std::move(reply);
  callers_[caller] = operation;
  return caller;
}

void Dispatcher::CallerLeft(CallerId caller) {
  const auto known = callers_.extract(caller);
  if (known.empty()) return;
  known.mapped()->callers.erase(caller);
  known.mapped()->Wake();
}

// An equal call, with no other of the engine's queued after it. The shim's own work does not come
// between them, since it looks at the volume afresh when its turn comes.
Operation* Dispatcher::Twin(const Request& request) const {
  Operation* twin = nullptr;
  for (const std::string& name : LinesOf(request, steward_.ledger)) {
    const std::list<Lines::Place*>& line = steward_.lines.In(name);
    const auto last = std::find_if(line.rbegin(), line.rend(), [](const Lines::Place* place) {
      return place->operation().origin == Origin::kEngine && !place->operation().IsUnwanted();
    });
    if (last == line.rend()) continue;
    if (twin != nullptr && twin != &(*last)->operation()) return nullptr;
    twin = &(*last)->operation();
  }
  const bool equal = twin != nullptr && twin->request.method == request.method &&
                     twin->request.digest == request.digest;
  return equal ? twin : nullptr;
}

async::Task<> Dispatcher::Serve(std::unique_ptr<Operation> operation) {
  const Request& request = operation->request;
  const Answer answer = co_await Decide(*operation);
  if (operation->IsUnwanted()) {
    Event event = EventFor("dropped", request, Why());
    event.reason = "its caller left before it was sent";
    steward_.world.trace.Write(event);
    co_return;
  }
  if (request.method == Method::kStage && answer.ok() && !operation->callers.empty()) {
    // Written first: after a crash, a stage that the engine relies on must not look abandoned.
    const Step* stage =
        steward_.ledger.Find(request.volume_id, State::kStaged, operation->staging_path);
    const Debt debt = stage == nullptr ? Debt::kNone : stage->debt;
    Acknowledge(steward_.ledger, request.volume_id, operation->staging_path);
    co_await steward_.ledger.Commit(/*sync=*/false);
    if (operation->callers.empty() && debt != Debt::kNone) {
      steward_.ledger.Edit(request.volume_id).Find(State::kStaged, operation->staging_path)->debt =
          debt;
      steward_.on_debt(request.volume_id);
    }
  }
  if (answer.ok() && operation->callers.empty()) {
    Kept kept = {request.method, request.digest, answer, {}, operation->since, steward_.Now()};
    for (const Lines::Place& place : operation->places()) kept.lines.push_back(place.name());
    if (!answer.volume.id.empty()) kept.lines.push_back(VolumeLine(answer.volume.id));
    kept_.push_back(std::move(kept));
    if (kept_.size() > static_cast<size_t>(steward_.policy.queue_limit)) kept_.pop_front();
  }
  for (const auto& [caller, reply] : std::exchange(operation->callers, {})) {
    callers_.erase(caller);
    reply(answer);
  }
}

async::Task<Answer> Dispatcher::Decide(Operation& operation) {
  Engine& engine = *steward_.engine;
  std::optional<Answer> answer;
  if (!operation.IsUp()) answer = co_await engine.Screen(operation.request);
  if (answer) co_return *answer;
  co_await operation.Wait();
  co_await steward_.ledger.Read();
  if (operation.IsUnwanted()) co_return Refusal(Code::kCancelled, "");

  answer = TakeKept(operation);
  ForgetAnswers(operation);
  if (!answer) answer = co_await engine.Screen(operation.request);
  if (!answer) answer = co_await engine.Carry(operation, operation.request);
  co_return *answer;
}

std::optional<Answer> Dispatcher::TakeKept(const Operation& operation) {
  const Request& request = operation.request;
  const auto kept = std::find_if(kept_.begin(), kept_.end(), [&](const Kept& one) {
    return one.method == request.method && one.digest == request.digest;
  });
  if (kept == kept_.end() || steward_.Now() - kept->ended > kAnswerLife ||
      plugin_lost_ >= kept->ended) {
    return std::nullopt;
  }
  if (!IsNodeCall(request.method) && (steward_.engine->traits().several_controllers ||
                                      steward_.sole_controller_since > kept->sent)) {
    return std::nullopt;
  }
  return steward_.Say(request, kept->answer,
                      Why("late-success", "the same request succeeded after its caller had left"));
}

void Dispatcher::ForgetAnswers(const Operation& operation) {
  // A snapshot's ID is not known here, so its delete may concern any that was created.
  const bool snapshots = operation.request.method == Method::kDeleteSnapshot ||
                         operation.request.method == Method::kDeleteGroupSnapshot;
  std::erase_if(kept_, [&](const Kept& kept) {
    if (snapshots &&
        (kept.method == Method::kCreateSnapshot || kept.method == Method::kCreateGroupSnapshot)) {
      return true;
    }
    return std::any_of(
        operation.places().begin(), operation.places().end(), [&](const Lines::Place& place) {
          return std::find(kept.lines.begin(), kept.lines.end(), place.name()) != kept.lines.end();
        });
  });
}

void Dispatcher::PluginLost() { plugin_lost_ = steward_.Now(); }

void Dispatcher::Expire() {
  std::erase_if(kept_, [&](const Kept& kept) { return steward_.Now() - kept.ended > kAnswerLife; });
}

}  // namespace shim::core
