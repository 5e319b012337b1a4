#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shim::core {

// In the order in which they are taken. A step is never kCreated.
enum class State { kCreated, kAttached, kStaged, kPublished };

// Why the shim has to undo a step that no call of the engine will.
enum class Debt {
  kNone,
  kAbandoned,  // No caller was told that the step was taken.
  kAsked,      // The engine asked for its undoing, or is known to forget that.
};

// One attach, stage or publish that is held, or may be.
struct Step {
  State state = State::kAttached;
  std::string place;         // The node's CSI ID for an attach, else the path.
  std::string staging_path;  // Of a publish.
  absl::Time since;
  bool uncertain = false;
  Debt debt = Debt::kNone;
  // Until then, a call whose outcome was lost may still take this step.
  absl::Time may_land_until = absl::UnixEpoch();
  // Undone, and on record only because that lost call may bring it back.
  bool undone = false;
  // An attach that another controller made, or may since have undone.
  bool hearsay = false;

  bool operator==(const Step&) const = default;
};

struct Volume {
  std::string id;
  std::string name;  // Empty unless this shim saw it created.
  std::vector<Step> steps;
  absl::Time changed;
  bool unstaged = false;  // This node saw it unstaged, and no stage since.

  Step* Find(State state, const std::string& place);
  const Step* Find(State state, const std::string& place) const;
  bool operator==(const Volume&) const = default;
};

// The furthest step held, and whether any step's outcome is unknown.
State StateOf(const Volume& volume);
bool IsUncertain(const Volume& volume);
bool IsHeld(const Step& step);
std::string Name(State state);

// A CreateVolume, by name.
struct Creation {
  std::string name;
  std::string digest;
  std::string volume_id;  // Empty until the plugin has answered.
  std::string sealed_answer;
  absl::Time time;
  bool pending = false;               // Sent, and not answered yet.
  std::optional<absl::Time> lost_at;  // An outcome was lost then: a possible orphan.
  bool hearsay = false;               // Another controller may have deleted the volume since.

  bool operator==(const Creation&) const = default;
};

// All that a ledger holds.
struct Records {
  std::string boot_id;
  std::vector<Volume> volumes;
  std::vector<Creation> creations;
  std::map<std::string, std::string> notes;  // What an engine's rules must remember.
  bool behind = false;  // A write failed and was never made up, so calls are missing.
};

// One transaction. An entry without a value is a removal.
struct Changes {
  std::optional<std::string> boot_id;
  std::map<std::string, std::optional<Volume>> volumes;
  std::map<std::string, std::optional<Creation>> creations;
  std::map<std::string, std::optional<std::string>> notes;
  bool sync = false;  // It must outlive a power cut, and not only the process.
};

}  // namespace shim::core
