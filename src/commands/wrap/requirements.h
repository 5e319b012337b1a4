#pragma once

#include <set>
#include <string>
#include <vector>

#include "commands/wrap/plugin_config.h"
#include "proxy/config/profile.h"

// What today's profile asks of a plugin's config.json. `wrap` adds what is missing, and `doctor`
// names it, so a mended profile reaches the plugins that an earlier version has wrapped.
namespace shim::wrap {

struct Requirement {
  enum class Kind { kVariable, kSetting, kMount, kCapability, kDevice, kFlag };
  Kind kind;
  std::string item;  // As the profile has it.
  bool optional = false;
  std::string danger;  // What goes wrong without it, if that harms a volume.

  // As a profile's `dangers` and `omit` name it.
  std::string Name() const;
  // "the mount /sys:/sys"
  std::string InWords() const;
  // What an optional mount needs on the host.
  std::string HostPath() const;

  bool IsMetBy(const Json& config) const;
  void AddTo(Json& config) const;
  // Takes out what AddTo has put in.
  void RemoveFrom(Json& config) const;
};

// For the plugin with `config`, which is without the shim. An image gets all of `facts`. A plugin
// that someone else has packaged has its own paths and flags, and gets only what cannot break it.
std::vector<Requirement> RequirementsOf(const Json& config, const config::PluginFacts& facts);

// Notes in a wrapped plugin's config which requirements were left out on purpose, by their names.
void NoteLeftOut(Json& config, const std::set<std::string>& names);

struct Gap {
  Requirement requirement;
  bool overridden = false;  // A variable that has another value, which `wrap` would keep.
};

// The profile that a wrapped plugin is set to, if any. `plugin` is as Docker describes it.
std::string ProfileSetIn(const Json& plugin);

// What it lacks.
std::vector<Gap> GapsOf(const Json& plugin, const std::string& profile);

}  // namespace shim::wrap
