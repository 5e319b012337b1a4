#include "core/model/step.h"

#include <array>

namespace shim::core {

StepState After(StepState state, StepEvent event) {
  using enum StepState;
  // clang-format off
  constexpr std::array<std::array<StepState, 5>, 7> kNext = {{
      //                     doubted     confirmed        acknowledged  undo owed  abandoned
      /* staging        */ {kStaging,   kUnacknowledged, kUncertain,   kUndoing,  kStaging},
      /* unacknowledged */ {kStaging,   kUnacknowledged, kHeld,        kUndoDue,  kUnacknowledged},
      /* held           */ {kUncertain, kHeld,           kHeld,        kUndoDue,  kUnacknowledged},
      /* uncertain      */ {kUncertain, kHeld,           kUncertain,   kUndoing,  kStaging},
      /* undo due       */ {kUndoing,   kUndoDue,        kHeld,        kUndoDue,  kUndoDue},
      /* undoing        */ {kUndoing,   kUndoDue,        kUncertain,   kUndoing,  kUndoing},
      /* undone         */ {kUndone,    kUndone,         kUndone,      kUndone,   kUndone}}};
  // clang-format on
  return kNext.at(static_cast<size_t>(state)).at(static_cast<size_t>(event));
}

std::string Name(Level level) {
  constexpr std::array kNames = {"created", "attached", "staged", "published"};
  return kNames.at(static_cast<size_t>(level));
}

}  // namespace shim::core
