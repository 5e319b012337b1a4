#include "core/model/step.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>

#include <fstream>
#include <regex>
#include <set>

namespace shim::core {
namespace {

using enum StepState;
using enum StepEvent;

const std::map<StepState, std::string> kStates = {
    {kStaging, "Staging"}, {kUnacknowledged, "Unacknowledged"},
    {kHeld, "Held"},       {kUncertain, "Uncertain"},
    {kUndoDue, "UndoDue"}, {kUndoing, "Undoing"},
    {kUndone, "Undone"}};
const std::map<StepEvent, std::string> kEvents = {{kDoubted, "doubted"},
                                                  {kConfirmed, "confirmed"},
                                                  {kAcknowledged, "acknowledged"},
                                                  {kUndoOwed, "undo owed"},
                                                  {kAbandoned, "abandoned"}};

TEST(StepState, TheManualsDiagramHasEveryChange) {
  std::set<std::string> changes;
  for (const auto& [state, from] : kStates) {
    for (const auto& [event, label] : kEvents) {
      const StepState next = After(state, event);
      if (next != state) changes.insert(absl::StrCat(from, " --> ", kStates.at(next), ": ", label));
    }
  }
  const std::regex arrow(
      R"( *(\w+ --> \w+: (doubted|confirmed|acknowledged|undo owed|abandoned)))");
  std::set<std::string> drawn;
  std::ifstream manual(SOURCE_DIR "/docs/internals/architecture.md");
  std::smatch match;
  for (std::string line; std::getline(manual, line);) {
    if (std::regex_match(line, match, arrow)) drawn.insert(match[1]);
  }
  EXPECT_EQ(drawn, changes);
}

TEST(StepState, OnlyAConfirmationEndsADoubt) {
  for (const auto& [state, name] : kStates) {
    for (const auto& [event, label] : kEvents) {
      Step step = {.state = state};
      const bool doubted = step.uncertain() || event == kDoubted;
      step.Apply(event);
      EXPECT_EQ(step.uncertain(), step.undone() || (doubted && event != kConfirmed))
          << name << ", " << label;
    }
  }
}

}  // namespace
}  // namespace shim::core
