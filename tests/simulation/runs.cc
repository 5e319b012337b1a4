#include "simulation/runs.h"

#include <gmock/gmock.h>

#include <cstdlib>

namespace shim::sim {
namespace {

int64_t NumberIn(const char* variable, int64_t fallback) {
  const char* text = std::getenv(variable);
  return text == nullptr ? fallback : std::strtoll(text, nullptr, 10);
}

std::string StoryOf(const Run& run, uint64_t seed) {
  Sim sim(seed);
  sim.telling = true;
  run(sim);
  return sim.TakeStory();
}

}  // namespace

void ExpectNoFailure(const Run& run, int64_t steps, const Caps& caps) {
  std::map<std::string, int64_t> waived;
  const int64_t first = NumberIn("SEED", 1);
  const bool only_one = std::getenv("SEED") != nullptr && std::getenv("STEPS") == nullptr;
  int64_t done = 0;
  int64_t seed = first;
  for (; done < NumberIn("STEPS", steps); ++seed) {
    Sim sim(seed);
    run(sim);
    done += sim.steps();
    for (const std::string& excuse : sim.waived()) ++waived[excuse];
    if (std::getenv("GO_ON") != nullptr && !sim.failure().empty()) {
      ADD_FAILURE() << "SEED=" << seed << ": " << sim.failure();
      continue;
    }
    ASSERT_EQ(sim.failure(), "") << StoryOf(run, seed) << "To see it again: SEED=" << seed;
    if (!only_one) continue;
    std::cout << StoryOf(run, seed);
    return;
  }
  std::cout << done << " steps in " << seed - first << " runs\n";
  for (const auto& [excuse, runs] : waived) {
    std::cout << "  " << runs << " waived a check, as " << excuse << "\n";
    // Rounded up to a whole run, which matters only in a short sweep.
    const int64_t percent = caps.contains(excuse) ? caps.at(excuse) : 0;
    EXPECT_LE(runs, (percent * (seed - first) + 99) / 100) << excuse;
  }
}

core::Policy PolicyFor(Fencing fencing) {
  return {.failover_after = absl::Seconds(5),
          .detach_fences = fencing == Fencing::kDetach || fencing == Fencing::kFalseDetach,
          .has_fence_service = fencing == Fencing::kService || fencing == Fencing::kFalseService};
}

PluginKind AnyPlugin(Sim& sim, Fencing fencing) {
  PluginKind kind = PluginKind::Any(sim);
  kind.attaches = kind.attaches || PolicyFor(fencing).detach_fences;
  kind.fences = fencing == Fencing::kDetach;
  return kind;
}

void ExpectCaught(const Run& without, const Run& with, const std::string& reason) {
  for (uint64_t seed = 1; seed <= 3000; ++seed) {
    Sim broken(seed);
    without(broken);
    if (!testing::Matches(testing::ContainsRegex(reason))(broken.failure())) continue;
    Sim whole(seed);
    with(whole);
    ASSERT_EQ(whole.failure(), "") << "seed " << seed << " fails with the rule too";
    if (whole.waived().empty()) return;
  }
  ADD_FAILURE() << "no seed failed with: " << reason;
}

}  // namespace shim::sim
