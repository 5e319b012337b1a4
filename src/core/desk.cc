#include "core/desk.h"

#include <algorithm>

#include "core/engine.h"
#include "core/staging.h"

namespace shim::core {

CallerId Desk::Accept(Request request, std::function<void(const Answer&)> reply) {
  const CallerId caller = ++last_caller_;
  const auto limit = static_cast<size_t>(steward_.policy.queue_limit);
  if (std::max(callers_.size(), steward_.turns.size()) >= limit) {
    const std::string reason =
        "the limit of " + std::to_string(limit) + " waiting calls (queue-limit) is reached";
    reply(steward_.Say(request, Refusal(Code::kResourceExhausted, "csi-shim: " + reason),
                       Why("queue-full", reason)));
    return caller;
  }
  Turn* turn = Twin(request);
  if (turn != nullptr) {
    Event event = EventFor("joined", request, Why());
    event.reason = "an equal request is under way";
    steward_.world.trace.Write(event);
  } else {
    auto own = std::make_unique<Turn>(steward_, std::move(request), Origin::kEngine);
    turn = own.get();
    steward_.world.executor.Spawn(Serve(std::move(own)));
  }
  turn->callers[caller] = std::move(reply);
  callers_[caller] = turn;
  return caller;
}

void Desk::CallerLeft(CallerId caller) {
  const auto known = callers_.extract(caller);
  if (known.empty()) return;
  known.mapped()->callers.erase(caller);
  known.mapped()->Wake();
}

// An equal call, with no other of the engine's queued after it. The shim's own work does not come
// between them, since it looks at the volume afresh when its turn comes.
Turn* Desk::Twin(const Request& request) const {
  Turn* twin = nullptr;
  for (const std::string& name : LinesOf(request, steward_.book)) {
    const std::list<Lines::Place*>& line = steward_.lines.In(name);
    const auto last = std::find_if(line.rbegin(), line.rend(), [](const Lines::Place* place) {
      return place->turn().origin == Origin::kEngine && !place->turn().IsUnwanted();
    });
    if (last == line.rend()) continue;
    if (twin != nullptr && twin != &(*last)->turn()) return nullptr;
    twin = &(*last)->turn();
  }
  const bool equal = twin != nullptr && twin->request.method == request.method &&
                     twin->request.digest == request.digest;
  return equal ? twin : nullptr;
}

flow::Task<> Desk::Serve(std::unique_ptr<Turn> turn) {
  const Request& request = turn->request;
  const Answer answer = co_await Decide(*turn);
  if (turn->IsUnwanted()) {
    Event event = EventFor("dropped", request, Why());
    event.reason = "its caller left before it was sent";
    steward_.world.trace.Write(event);
    co_return;
  }
  if (request.method == Method::kStage && answer.ok() && !turn->callers.empty()) {
    // Written first: after a crash, a stage that the engine relies on must not look abandoned.
    const Step* stage = steward_.book.Find(request.volume_id, State::kStaged, turn->staging_path);
    const Debt debt = stage == nullptr ? Debt::kNone : stage->debt;
    Acknowledge(steward_.book, request.volume_id, turn->staging_path);
    co_await steward_.book.Commit(/*sync=*/false);
    if (turn->callers.empty() && debt != Debt::kNone) {
      steward_.book.Edit(request.volume_id).Find(State::kStaged, turn->staging_path)->debt = debt;
      steward_.on_debt(request.volume_id);
    }
  }
  if (answer.ok() && turn->callers.empty()) {
    Kept kept = {request.method, request.digest, answer, {}, turn->since, steward_.Now()};
    for (const Lines::Place& place : turn->places()) kept.lines.push_back(place.name());
    if (!answer.volume.id.empty()) kept.lines.push_back(VolumeLine(answer.volume.id));
    kept_.push_back(std::move(kept));
    if (kept_.size() > static_cast<size_t>(steward_.policy.queue_limit)) kept_.pop_front();
  }
  for (const auto& [caller, reply] : std::exchange(turn->callers, {})) {
    callers_.erase(caller);
    reply(answer);
  }
}

flow::Task<Answer> Desk::Decide(Turn& turn) {
  Engine& engine = *steward_.engine;
  std::optional<Answer> answer;
  if (!turn.IsUp()) answer = co_await engine.Screen(turn.request);
  if (answer) co_return *answer;
  co_await turn.Wait();
  co_await steward_.book.Read();
  if (turn.IsUnwanted()) co_return Refusal(Code::kCancelled, "");

  answer = TakeKept(turn);
  ForgetAnswers(turn);
  if (!answer) answer = co_await engine.Screen(turn.request);
  if (!answer) answer = co_await engine.Carry(turn, turn.request);
  co_return *answer;
}

std::optional<Answer> Desk::TakeKept(const Turn& turn) {
  const Request& request = turn.request;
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

void Desk::ForgetAnswers(const Turn& turn) {
  // A snapshot's ID is not known here, so its delete may concern any that was created.
  const bool snapshots = turn.request.method == Method::kDeleteSnapshot ||
                         turn.request.method == Method::kDeleteGroupSnapshot;
  std::erase_if(kept_, [&](const Kept& kept) {
    if (snapshots &&
        (kept.method == Method::kCreateSnapshot || kept.method == Method::kCreateGroupSnapshot)) {
      return true;
    }
    return std::any_of(turn.places().begin(), turn.places().end(), [&](const Lines::Place& place) {
      return std::find(kept.lines.begin(), kept.lines.end(), place.name()) != kept.lines.end();
    });
  });
}

void Desk::PluginLost() { plugin_lost_ = steward_.Now(); }

void Desk::Expire() {
  std::erase_if(kept_, [&](const Kept& kept) { return steward_.Now() - kept.ended > kAnswerLife; });
}

}  // namespace shim::core
