#include "simulation/advice.h"

#include <regex>

namespace shim::sim {
namespace {

constexpr int kMostRemedies = 20;  // One for each task of four global services on five nodes.

bool Follow(const Advisee& advisee, const core::Wait& wait) {
  for (const Advisee::Remedy& remedy : advisee.remedies) {
    std::smatch match;
    if (!std::regex_search(wait.remedy, match, std::regex(remedy.pattern))) continue;
    remedy.follow(wait, match.str(1));
    return true;
  }
  return false;
}

}  // namespace

void FollowAdvice(Sim& sim, const Advisee& advisee) {
  for (int followed = 0; sim.failure().empty(); ++followed) {
    const std::vector<core::Wait> waits = advisee.waits();
    const auto lasting = std::ranges::find(waits, true, &core::Wait::stuck);
    if (lasting == waits.end()) return;
    const core::Wait& wait = *lasting;
    const auto fail = [&](const std::string& why) {
      sim.Fail(wait.task + " is told \"" + wait.text + "\" (" + wait.cause + "; " + wait.remedy +
                   "), but " + why,
               advisee.excuse(wait));
    };
    const auto cause = advisee.causes.find(wait.cause);
    if (cause == advisee.causes.end() || !cause->second(wait)) return fail("that is not the cause");
    if (followed == kMostRemedies) return fail("the remedies have no end");
    sim.Tell("operator: follows \"" + wait.remedy + "\" for " + wait.task);
    if (!Follow(advisee, wait)) return fail("that is no remedy");
    sim.Run(advisee.patience);
    if (!sim.failure().empty()) return;
    for (const core::Wait& later : advisee.waits()) {
      if (later.stuck && later.task == wait.task && later.text == wait.text)
        return fail("the remedy has not helped");
    }
  }
}

}  // namespace shim::sim
