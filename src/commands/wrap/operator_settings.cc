#include "commands/wrap/operator_settings.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

namespace shim::wrap {
namespace {

using Kind = OperatorSetting::Kind;

bool IsDefault(const Json::array_t& defaults, const std::string& name, const char* field,
               const std::string& value) {
  return std::any_of(defaults.begin(), defaults.end(), [&](const Json& item) {
    return http::Text(item, {"name"}) == name && http::At(item, {field}) == value;
  });
}

bool HasDefault(const Json& config, const std::string& variable) {
  return std::ranges::any_of(http::Items(config, {"env"}), [&](const Json& item) {
    return http::Text(item, {"name"}) == variable && !http::Text(item, {"value"}).empty();
  });
}

bool CanSet(Json& list, const std::string& name, const char* field) {
  const Json* item = FindBy(list, "name", name);
  if (item == nullptr || !item->contains(field)) return false;
  return std::ranges::count(http::Texts(*item, {"settable"}), field) > 0;
}

// What stands before the "=", or nothing if the plugin has no place for the setting.
std::string AssignmentTarget(const OperatorSetting& setting, Json& config) {
  const std::string& name = setting.name;
  switch (setting.kind) {
    case Kind::kVariable:
      // A shim refuses to start on a variable of its own that it does not know.
      if (name.starts_with("CSI_SHIM_") && FindBy(config["env"], "name", name) == nullptr) break;
      AddSetting(config, name);
      return name + ".value";
    case Kind::kArguments:
      if (http::Text(config, {"args", "name"}).empty()) config["args"]["name"] = "args";
      config["args"]["settable"] = {"value"};
      return http::Text(config, {"args", "name"}) + ".value";
    case Kind::kMount:
      return CanSet(config["mounts"], name, "source") ? name + ".source" : "";
    case Kind::kDevice:
      return CanSet(config["linux"]["devices"], name, "path") ? name + ".path" : "";
  }
  return "";
}

}  // namespace

OperatorSettings SettingsOf(const Json& plugin, const Json& config) {
  OperatorSettings settings;
  for (const std::string& text : http::Texts(plugin, {"Settings", "Env"})) {
    const std::pair<std::string, std::string> variable =
        absl::StrSplit(text, absl::MaxSplits('=', 1));
    if (IsDefault(http::Items(config, {"env"}), variable.first, "value", variable.second)) continue;
    // An upgrade cannot remove a variable, and leaves it empty.
    if (variable.second.empty() && !HasDefault(config, variable.first)) continue;
    settings.push_back({Kind::kVariable, variable.first, variable.second});
  }
  const std::vector<std::string> arguments = http::Texts(plugin, {"Settings", "Args"});
  if (!arguments.empty() && arguments != http::Texts(config, {"args", "value"})) {
    settings.push_back(
        {Kind::kArguments, http::Text(config, {"args", "name"}), absl::StrJoin(arguments, " ")});
  }
  // Docker takes a mount from "Config", which `set` changes too, but a device from "Settings".
  for (const Json& mount : http::Items(plugin, {"Config", "Mounts"})) {
    const OperatorSetting now{Kind::kMount, http::Text(mount, {"Name"}),
                              http::Text(mount, {"Source"})};
    if (now.value.empty()) continue;
    if (!IsDefault(http::Items(config, {"mounts"}), now.name, "source", now.value)) {
      settings.push_back(now);
    }
  }
  for (const Json& device : http::Items(plugin, {"Settings", "Devices"})) {
    const OperatorSetting now{Kind::kDevice, http::Text(device, {"Name"}),
                              http::Text(device, {"Path"})};
    if (now.value.empty()) continue;
    if (!IsDefault(http::Items(config, {"linux", "devices"}), now.name, "path", now.value)) {
      settings.push_back(now);
    }
  }
  return settings;
}

KeptSettings KeepSettings(const OperatorSettings& settings, Json& config) {
  KeptSettings carried;
  for (const OperatorSetting& setting : settings) {
    const std::string target = AssignmentTarget(setting, config);
    if (!target.empty()) carried.assignments.push_back(absl::StrCat(target, "=", setting.value));
    (target.empty() ? carried.dropped : carried.kept).push_back(setting.name);
  }
  return carried;
}

}  // namespace shim::wrap
