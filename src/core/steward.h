#pragma once

#include <functional>

#include "core/calls/history.h"
#include "core/calls/operation.h"
#include "core/ledger/ledger.h"
#include "core/model/report.h"

namespace shim::core {

class Engine;

// Why the shim does something by itself.
struct Why {
  Why() = default;
  Why(std::string kind, std::string words) : cause(std::move(kind)), reason(std::move(words)) {}

  std::string cause;  // As in Event. Empty for a call of the engine.
  std::string reason;
  // Asked just before the call is sent: evidence can lapse while a call waits.
  std::function<bool()> still_holds;
};

// What all rules share: the book, the lines, and the one way to the plugin.
class Steward {
 public:
  Steward(const World& outside, const Policy& limits);

  absl::Time Now() const { return world.executor.Now(); }

  // Sends one call within `turn`, which must be up: waits out its back-off and its node's line,
  // makes the intent durable, and records the outcome. CANCELLED if it was no longer wanted.
  async::Task<Answer> Send(Operation& operation, Request request, Why why = Why());

  // Answers in the plugin's place, and says so in the trace.
  Answer Say(const Request& request, Answer answer, const Why& why) const;
  // What `explain` gives as the volume's last error.
  void NoteError(const Request& request, const Answer& answer);
  // Counts the call as failed, although the plugin may have answered OK.
  void Remember(const Operation& operation, const Request& request, const Answer& answer);
  // The calls that failed when they were last sent, and that the engine should still be retrying.
  std::vector<FailingCall> Failures() const;

  // Until when Send would hold this call back, after its last failure.
  absl::Time PausedUntil(const Operation& operation, const Request& request) const;

  // Whether a repair may go ahead. Under "report" it traces what would have been done, once.
  bool May(Mode mode, const std::string& volume_id, const Why& why);
  // Traces why a volume is kept, unless that is what was last said about it on this topic.
  void Keep(const std::string& volume_id, const Why& why);
  // Traces a change that was made in the engine, or tried.
  void Repaired(const std::string& volume_id, const Why& why, const absl::Status& status) const;

  // No call about that node or path has ended since `time`, so evidence from then still stands.
  bool QuietSince(const std::string& volume_id, const std::string& place, absl::Time time) const;
  // What this shim knows of attaches and creates is now only hearsay.
  void AnotherControllerMayHaveActed();

  Recent& RecentIn(const std::string& line);

  const World world;
  const Policy policy;
  const absl::Time started = Now();
  Ledger ledger;
  Lines lines;
  std::list<Operation*> operations;
  async::Signal idle;
  std::unordered_map<std::string, Recent> recent;
  std::map<std::pair<std::string, std::string>, std::pair<std::string, absl::Time>> said;
  Engine* engine = nullptr;
  bool finishing = false;

  // Told of each call that is about to be sent, and of each volume that may have a new debt.
  std::function<void(const Operation&)> on_change;
  std::function<void(const std::string&)> on_debt;
  absl::Time sole_controller_since = absl::InfinitePast();

 private:
  async::Task<> QueueFor(Operation& operation, const Request& request,
                         std::list<Lines::Place>& places);
  async::Task<Answer> Call(Operation& operation, const Request& request, const Why& why);
  async::Task<Answer> Forgive(const Request& request, Answer answer);
  async::Task<std::optional<Answer>> StandIn(const Request& request);
};

Event EventFor(std::string event, const Request& request, const Why& why);

}  // namespace shim::core
