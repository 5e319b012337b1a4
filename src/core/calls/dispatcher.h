#pragma once

#include "core/core.h"
#include "core/steward.h"

namespace shim::core {

// Takes the engine's calls: joins repeats, queues the rest, and keeps a success that nobody waited
// for until the retry comes.
class Dispatcher {
 public:
  static constexpr absl::Duration kAnswerLife = absl::Minutes(1);

  explicit Dispatcher(Steward& steward) : steward_(steward) {}

  CallerId Accept(Request request, std::function<void(const Answer&)> reply);
  void CallerLeft(CallerId caller);

  void ForgetAnswers(const Operation& operation);
  void PluginLost();
  void Expire();

 private:
  struct Kept {
    Method method;
    std::string digest;
    Answer answer;
    std::vector<std::string> lines;
    absl::Time sent;
    absl::Time ended;
  };

  Operation* Twin(const Request& request) const;
  async::Task<> Serve(std::unique_ptr<Operation> operation);
  async::Task<Answer> Decide(Operation& operation);
  std::optional<Answer> TakeKept(const Operation& operation);

  Steward& steward_;
  CallerId last_caller_ = 0;
  std::unordered_map<CallerId, Operation*> callers_;
  std::list<Kept> kept_;
  absl::Time plugin_lost_ = absl::InfinitePast();
};

}  // namespace shim::core
