#pragma once

#include <absl/time/time.h>

#include <string>

namespace shim::core {

// How far a volume is on its way to a container, in CSI's order. A step is never kCreated.
enum class Level { kCreated, kAttached, kStaged, kPublished };

std::string Name(Level level);

// What the shim knows of a step. docs/internals/architecture.md has the diagram.
enum class StepState {
  kStaging,         // A stage that may be held, and whose success no caller has heard of.
  kUnacknowledged,  // A stage that is held, and whose success no caller has heard of.
  kHeld,            // The plugin has confirmed it, and the engine relies on it.
  kUncertain,       // A call is under way, its outcome was lost, or the node has rebooted.
  kUndoDue,         // It is held, and the shim has to undo it.
  kUndoing,         // The shim has to undo it, and a call may have done so already.
  kUndone,          // Undone, and on record only because a lost call may take it again.
};

enum class StepEvent {
  kDoubted,       // A call about it is sent, or the node has rebooted.
  kConfirmed,     // The plugin or the mount table says that it is held.
  kAcknowledged,  // The engine has heard of it, or uses it.
  kUndoOwed,      // The engine has asked for its undoing, or is known to forget that.
  kAbandoned,     // The engine has left a stage without a publish, and may yet come back for it.
};

StepState After(StepState state, StepEvent event);

// One attach, stage or publish that is held, or may be.
struct Step {
  Level level = Level::kAttached;
  std::string place;         // The node's CSI ID for an attach, else the path.
  std::string staging_path;  // Of a publish.
  absl::Time since;
  StepState state = StepState::kHeld;
  // Until then, a call whose outcome was lost may still take this step.
  absl::Time may_land_until = absl::UnixEpoch();
  // An attach that another controller made, or may since have undone.
  bool hearsay = false;

  void Apply(StepEvent event) { state = After(state, event); }

  // It may have been taken again: a call to take it is sent, or the ledger has missed writes.
  void Reopen() {
    state =
        level == Level::kStaged && needs_cleanup() ? StepState::kStaging : StepState::kUncertain;
  }

  bool uncertain() const { return state == After(state, StepEvent::kDoubted); }
  bool unacknowledged() const { return state <= StepState::kUnacknowledged; }
  bool undone() const { return state == StepState::kUndone; }
  // No call of the engine will undo it, unless the engine takes it again first.
  bool needs_cleanup() const { return state != StepState::kHeld && state != StepState::kUncertain; }

  bool operator==(const Step&) const = default;
};

// A stage that lands late shows in the mount table. An attach shows nowhere, so it still counts.
inline bool IsHeld(const Step& step) { return !step.undone() || step.level == Level::kAttached; }

}  // namespace shim::core
