#pragma once

#include <string>

#include "lib/http/json.h"

// A managed plugin's config.json.
namespace shim::wrap {

using http::Json;

inline constexpr char kSocketFolder[] = "/run/docker/plugins/";
inline constexpr char kPublishedFolder[] = "/data/published";
inline constexpr char kDockerSocketMount[] = "docker-socket";  // The name of that mount.

// Gives each key one spelling ("propagatedMount") and leaves out nulls. An unknown key or a value
// of the wrong type is an INVALID_ARGUMENT with its line.
absl::StatusOr<Json> ParsePluginConfig(const std::string& text, const std::string& file_name);

// The same for one that Docker has accepted: keys that only a newer Docker knows are kept.
absl::StatusOr<Json> NormalPluginConfig(const Json& config);

// The element of `list` whose `key` is `value`, or null.
Json* FindBy(Json& list, const std::string& key, const std::string& value);

// "--nodeid=a" and "-nodeid" are both "nodeid". Empty for a word that is no flag.
std::string FlagName(const std::string& word);

// Each of these leaves alone what `config` has already.
// "NAME" or "NAME=default", for `docker plugin set`. A default does replace an earlier one.
void AddSetting(Json& config, const std::string& setting, const std::string& description = "");
// "HOST-PATH:PATH[:ro]". Its source can be set under `name`, by default the last part of PATH.
void AddMount(Json& config, const std::string& mount, std::string name = "");
void AddCapability(Json& config, const std::string& capability);
// A path, or "all".
void AddDevice(Json& config, const std::string& device);

}  // namespace shim::wrap
