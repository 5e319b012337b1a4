#include "core/model/records.h"

#include <algorithm>
#include <array>
#include <utility>

namespace shim::core {

const Step* Volume::Find(State state, const std::string& place) const {
  for (const Step& step : steps) {
    if (step.state == state && step.place == place) return &step;
  }
  return nullptr;
}

Step* Volume::Find(State state, const std::string& place) {
  return const_cast<Step*>(std::as_const(*this).Find(state, place));
}

// A stage that lands late shows in the mount table. An attach shows nowhere, so it still counts.
bool IsHeld(const Step& step) { return !step.undone || step.state == State::kAttached; }

State StateOf(const Volume& volume) {
  State furthest = State::kCreated;
  for (const Step& step : volume.steps) {
    if (IsHeld(step)) furthest = std::max(furthest, step.state);
  }
  return furthest;
}

bool IsUncertain(const Volume& volume) {
  return std::any_of(volume.steps.begin(), volume.steps.end(),
                     [](const Step& step) { return IsHeld(step) && step.uncertain; });
}

std::string Name(State state) {
  constexpr std::array kNames = {"created", "attached", "staged", "published"};
  return kNames.at(static_cast<size_t>(state));
}

}  // namespace shim::core
