#pragma once

#include <unordered_map>

#include "core/calls/engine.h"
#include "core/calls/tracer.h"

namespace shim::core {

using CallerId = uint64_t;

// Takes the engine's calls: joins repeats, queues the rest, and keeps a success that nobody waited
// for until the retry comes. It keeps any outcome of a call that the engine was told to try again.
class Dispatcher {
 public:
  static constexpr absl::Duration kAnswerLife = absl::Minutes(1);
  static constexpr absl::Duration kDeferredAnswerLife = absl::Minutes(3);

  Dispatcher(async::Executor& executor, const Policy& policy, Ledger& ledger,
             OperationTable& operations, const Tracer& tracer,
             const std::unique_ptr<Engine>& engine)
      : executor_(executor),
        policy_(policy),
        ledger_(ledger),
        operations_(operations),
        tracer_(tracer),
        engine_(engine) {}

  CallerId Accept(Request request, std::function<void(const Answer&)> reply);
  void CallerLeft(CallerId caller);

  // Those that `call`, as a part of that operation, may make untrue.
  void ForgetAnswers(const Operation& operation, const Request& call);
  void PluginLost();
  void Expire();

  // Runs just before the callers hear that their stage has succeeded.
  std::function<async::Task<>(const Operation&)> before_stage_reply;

 private:
  struct Kept {
    Method method;
    std::string digest;
    std::string node_id;
    Access access;
    Answer answer;
    std::vector<std::string> keys;
    absl::Time sent;
    absl::Time ended;
    bool deferred;
    bool outdated = false;  // By a later call. Only a deferred one is kept then.

    absl::Time expires() const { return ended + (deferred ? kDeferredAnswerLife : kAnswerLife); }
    bool Outlasts(const Request& call) const;
  };

  Operation* FindEqual(const Request& request) const;
  async::Task<> Serve(std::unique_ptr<Operation> operation);
  async::Task<Answer> Decide(Operation& operation);
  async::Task<std::optional<Answer>> TakeKept(Operation& operation);
  async::Task<> DeferIfSlow(CallerId caller);

  async::Executor& executor_;
  const Policy& policy_;
  Ledger& ledger_;
  OperationTable& operations_;
  const Tracer& tracer_;
  const std::unique_ptr<Engine>& engine_;
  CallerId last_caller_ = 0;
  std::unordered_map<CallerId, Operation*> callers_;
  std::list<Kept> kept_;
  absl::Time plugin_lost_ = absl::InfinitePast();
};

}  // namespace shim::core
