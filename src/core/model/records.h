#pragma once

#include <absl/time/time.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "core/model/step.h"

namespace shim::core {

struct Volume {
  std::string id;
  std::string name;  // Empty unless this shim saw it created.
  std::vector<Step> steps;
  absl::Time changed;
  bool unstaged = false;  // This node saw it unstaged, and no stage since.

  Step* Find(Level level, const std::string& place);
  const Step* Find(Level level, const std::string& place) const;
  bool operator==(const Volume&) const = default;
};

// The furthest step held, and whether any step's outcome is unknown.
Level LevelOf(const Volume& volume);
bool IsUncertain(const Volume& volume);
// Whether a publish comes from that stage. One that is older than the ledger may come from any.
bool IsFrom(const Step& publish, const std::string& staging_path);
// Whether the shim has to undo this stage, and the ledger shows no publish that is sure to need it.
bool IsUnstageOwed(const Volume& volume, const Step& stage);
// Whether that holds for any stage. `volume` may be null.
bool OwesUnstage(const Volume* volume);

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
