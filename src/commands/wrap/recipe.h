#pragma once

#include <optional>
#include <set>
#include <string>

#include "commands/wrap/source.h"
#include "proxy/config/profile.h"
#include "proxy/config/settings.h"

namespace shim::wrap {

// What the user asks of the wrapped plugin.
struct Options {
  std::string profile;
  std::string config_file;
  std::vector<std::string> mounts;
  std::vector<std::string> settings;
  std::optional<bool> docker_socket;
  std::vector<std::string> words;  // After "--".

  bool operator==(const Options&) const = default;
};

absl::StatusOr<config::Settings> GivenSettings(const Options& options);

// All that a wrapped plugin is made from, but for the files. The plugin carries its recipe, so
// that it can be renewed or undone on any host.
struct Recipe {
  Json original;  // The config.json of the plugin without the shim.
  std::string profile;
  std::string config_text;  // Of the --config file.
  config::PluginFacts additions;
  bool docker_socket = true;
  // Docker refuses a plugin whose files are those of another, so they hold its name.
  std::string name;
  // Of the profile's requirements: those that this wrap has added, in words, and the names of those
  // that it has left out.
  std::vector<std::string> added;
  std::set<std::string> left_out;
};

inline constexpr char kRecipeFile[] = "recipe.json";
std::string RecipeText(const Recipe& recipe);

// The recipe that a wrapped source carries; none for another.
absl::StatusOr<std::optional<Recipe>> RecipeOf(const Source& source);

// An option that is not given again stays as a wrapped source has it. A source that cannot work is
// an INVALID_ARGUMENT.
absl::StatusOr<Recipe> MakeRecipe(const Source& source, const Options& options,
                                  const Source* replaced = nullptr);
// The same for a new version that is to replace, on other hosts, a plugin with that profile.
absl::StatusOr<Recipe> MakeRecipe(const Source& source, const Options& options,
                                  const std::string& profile);

// Adds to the recipe what its profile asks for today, unless the operator has chosen otherwise.
// `settings` are the operator's, and `host_root` is where this process finds the host's files.
absl::Status FollowProfile(const Contents& contents, const OperatorSettings& settings,
                           const std::string& host_root, Recipe& recipe);

// The profile that a plugin was wrapped with, if any, from Docker's description of it.
std::string ProfileOf(const Json& plugin);

// Finds the faults that need no source, before a large one is read.
absl::Status CheckOptions(const Options& options);

}  // namespace shim::wrap
