#pragma once

#include "core/core.h"
#include "core/steward.h"

namespace shim::core {

// Takes the engine's calls: joins repeats, queues the rest, and keeps a success that nobody waited
// for until the retry comes.
class Desk {
 public:
  static constexpr absl::Duration kAnswerLife = absl::Minutes(1);

  explicit Desk(Steward& steward) : steward_(steward) {}

  CallerId Accept(Request request, std::function<void(const Answer&)> reply);
  void CallerLeft(CallerId caller);

  void ForgetAnswers(const Turn& turn);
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

  Turn* Twin(const Request& request) const;
  flow::Task<> Serve(std::unique_ptr<Turn> turn);
  flow::Task<Answer> Decide(Turn& turn);
  std::optional<Answer> TakeKept(const Turn& turn);

  Steward& steward_;
  CallerId last_caller_ = 0;
  std::unordered_map<CallerId, Turn*> callers_;
  std::list<Kept> kept_;
  absl::Time plugin_lost_ = absl::InfinitePast();
};

}  // namespace shim::core
