#pragma once

#include <list>
#include <random>
#include <set>
#include <string>

#include "lib/async/future.h"

namespace shim::sim {

// Time, chance and the story of one run. The models run on its executor, and each shim on its own,
// which a crash destroys. The same seed gives the same run.
class Sim {
 public:
  explicit Sim(uint64_t seed) : random_(seed) {}

  absl::Time Now() const { return now_; }
  absl::Time WallClock() const { return now_ + clock_step; }
  void Spawn(async::Task<> task) { executor_.Spawn(std::move(task)); }
  // Call it before destroying the models.
  void Stop() { executor_.Stop(); }

  void Join(async::Executor& executor) { executors_.push_back(&executor); }
  void Leave(async::Executor& executor) { executors_.remove(&executor); }

  // Stops early at the first failure. A step is one executor's run.
  void Run(absl::Duration duration);
  int64_t steps() const { return steps_; }

  int Below(size_t limit) { return static_cast<int>(random_() % limit); }
  bool Percent(int chance) { return Below(100) < chance; }
  // The same, but never while faults are off.
  bool Fault(int chance) { return faults && Percent(chance); }
  absl::Duration UpTo(absl::Duration limit) { return limit * (1 + Below(1000)) / 1000; }

  void Tell(const std::string& line);
  // Adds to the last line if that is `line`, and else tells both.
  void TellEnd(const std::string& line, const std::string& end);
  std::string TakeStory();

  void Fail(const std::string& why);
  // The same, unless there is an `excuse`: a cause for which less is promised. That is counted.
  void Fail(const std::string& why, const std::string& excuse) {
    if (excuse.empty()) return Fail(why);
    if (waived_.insert(excuse).second) Tell("waived, as " + excuse + ": " + why);
  }
  const std::set<std::string>& waived() const { return waived_; }
  const std::string& failure() const { return failure_; }

  bool faults = false;
  absl::Duration clock_step;  // By which all hosts' clocks have been set.
  bool telling = false;       // Off, a run is much faster.

 private:
  struct Line {
    absl::Time time;
    std::string text;
  };

  const absl::Time start_ = absl::FromUnixSeconds(1'700'000'000);
  absl::Time now_ = start_;
  async::Executor executor_{now_};
  std::list<async::Executor*> executors_ = {&executor_};
  std::mt19937_64 random_;
  int64_t steps_ = 0;
  std::vector<Line> story_;
  std::string failure_;
  std::set<std::string> waived_;
};

}  // namespace shim::sim
