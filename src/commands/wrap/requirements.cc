#include "commands/wrap/requirements.h"

#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "commands/wrap/image.h"
#include "proxy/config/settings.h"

namespace shim::wrap {
namespace {

using Kind = Requirement::Kind;

// A variable without a value, so no process gets it. Docker's API shows its description.
constexpr char kLeftOut[] = "LEFT_OUT_OF_PROFILE";

const Json* Find(const Json::array_t& list, const char* key, const std::string& value) {
  const auto found =
      std::ranges::find_if(list, [&](const Json& one) { return http::Text(one, {key}) == value; });
  return found == list.end() ? nullptr : &*found;
}

std::string FieldOf(const Json& config, const std::string& variable, const char* field) {
  const Json* found = Find(http::Items(config, {"env"}), "name", variable);
  return found == nullptr ? "" : http::Text(*found, {field});
}

bool Has(const std::vector<std::string>& list, const std::string& item) {
  return std::ranges::find(list, item) != list.end();
}

bool ReachesDisks(const Json& config) {
  const auto is_disk = [](const Json& one) { return http::Text(one, {"path"}) != "/dev/fuse"; };
  return http::Flag(config, {"linux", "allowAllDevices"}) ||
         std::ranges::any_of(http::Items(config, {"linux", "devices"}), is_disk);
}

// The config that it runs with now: with the operator's settings, and without the shim's command.
Json RunningConfig(const Json& plugin) {
  Json config = NormalPluginConfig(http::At(plugin, {"Config"})).value_or(Json::object());
  std::vector<std::string> command = http::Texts(config, {"entrypoint"});
  if (const auto dashes = std::ranges::find(command, "--"); dashes != command.end())
    command.erase(command.begin(), dashes + 1);
  config["entrypoint"] = command;
  config["args"]["value"] = http::Texts(plugin, {"Settings", "Args"});
  for (const std::string& variable : http::Texts(plugin, {"Settings", "Env"}))
    AddSetting(config, variable);
  return config;
}

}  // namespace

std::string Requirement::Name() const {
  if (kind != Kind::kMount) return item.substr(0, item.find('='));
  const std::vector<std::string> parts = absl::StrSplit(item, ':');
  return parts[1];
}

std::string Requirement::InWords() const {
  static const std::map<Kind, std::string> kWords = {
      {Kind::kVariable, "variable"},     {Kind::kSetting, "setting"}, {Kind::kMount, "mount"},
      {Kind::kCapability, "capability"}, {Kind::kDevice, "device"},   {Kind::kFlag, "flag"}};
  return "the " + kWords.at(kind) + " " + item;
}

std::string Requirement::HostPath() const { return item.substr(0, item.find(':')); }

bool Requirement::IsMetBy(const Json& config) const {
  switch (kind) {
    case Kind::kVariable:
      return !FieldOf(config, Name(), "value").empty();
    case Kind::kSetting:
      return Find(http::Items(config, {"env"}), "name", Name()) != nullptr;
    case Kind::kMount: {
      const Json* mount = Find(http::Items(config, {"mounts"}), "destination", Name());
      return mount != nullptr && (danger.empty() || item.ends_with(":ro") ||
                                  !Has(http::Texts(*mount, {"options"}), "ro"));
    }
    case Kind::kFlag: {
      const auto same = [&](const std::string& word) { return FlagName(word) == FlagName(item); };
      return std::ranges::any_of(http::Texts(config, {"entrypoint"}), same) ||
             std::ranges::any_of(http::Texts(config, {"args", "value"}), same);
    }
    case Kind::kCapability:
    case Kind::kDevice:
      break;
  }
  Json with = config;
  AddTo(with);
  return with == config;
}

void Requirement::AddTo(Json& config) const {
  switch (kind) {
    case Kind::kVariable:
    case Kind::kSetting:
      return AddSetting(config, item);
    case Kind::kMount:
      if (Json* mount = FindBy(config["mounts"], "destination", Name())) {
        std::vector<std::string> options = http::Texts(*mount, {"options"});
        std::erase(options, "ro");
        (*mount)["options"] = options;
      }
      return AddMount(config, item);
    case Kind::kCapability:
      return AddCapability(config, item);
    case Kind::kDevice:
      return AddDevice(config, item);
    case Kind::kFlag:
      return config["entrypoint"].push_back(item);
  }
}

void Requirement::RemoveFrom(Json& config) const {
  Json alone;
  AddTo(alone);
  for (const char* path :
       {"/env", "/mounts", "/entrypoint", "/linux/capabilities", "/linux/devices"}) {
    const Json::json_pointer list(path);
    if (alone.contains(list) && config.contains(list))
      std::erase(config[list].get_ref<Json::array_t&>(), alone[list].front());
  }
}

std::vector<Requirement> RequirementsOf(const Json& config, const config::PluginFacts& facts) {
  const bool image = IsForImage(config);
  const std::vector<std::string> command = http::Texts(config, {"entrypoint"});
  // A start script may not hand its arguments on.
  const bool takes_flags =
      image || (!command.empty() && Has(facts.names, command[0].substr(command[0].rfind('/') + 1)));
  std::vector<Requirement> all;
  const auto add = [&](Kind kind, const std::vector<std::string>& items, bool optional = false) {
    for (const std::string& item : items) {
      Requirement one{kind, item, optional};
      if (facts.dangers.contains(one.Name())) one.danger = facts.dangers.at(one.Name());
      if (kind == Kind::kVariable && one.danger.empty()) one.danger = "it can destroy data";
      if (kind == Kind::kFlag && !takes_flags) continue;
      if (image || optional || !one.danger.empty()) all.push_back(one);
    }
  };
  add(Kind::kVariable, facts.environment);
  add(Kind::kSetting, facts.settings);
  add(Kind::kMount, facts.mounts);
  add(Kind::kMount, facts.optional_mounts, /*optional=*/true);
  add(Kind::kCapability, facts.capabilities);
  add(Kind::kDevice, facts.devices);
  add(Kind::kFlag, facts.args);
  add(Kind::kFlag, facts.optional_args, /*optional=*/true);
  // Linux grows a mounted ext4 only for a process that has it.
  all.push_back({.kind = Kind::kCapability,
                 .item = "CAP_SYS_RESOURCE",
                 .danger = ReachesDisks(config)
                               ? "it cannot grow ext4, and may be unable to mount a "
                                 "volume after a resize or a larger restore"
                               : ""});
  return all;
}

void NoteLeftOut(Json& config, const std::set<std::string>& names) {
  if (names.empty()) return;
  config["env"].push_back({{"name", kLeftOut}, {"description", absl::StrJoin(names, " ")}});
}

std::string ProfileSetIn(const Json& plugin) {
  return FieldOf(RunningConfig(plugin), config::VariableOf("profile"), "value");
}

std::vector<Gap> GapsOf(const Json& plugin, const std::string& profile) {
  const Json config = RunningConfig(plugin);
  const std::vector<std::string> left_out =
      absl::StrSplit(FieldOf(config, kLeftOut, "description"), ' ');
  const Json defaults = NormalPluginConfig(http::At(plugin, {"Config"})).value_or(Json());
  std::vector<Gap> gaps;
  for (const Requirement& one :
       RequirementsOf(config, config::FactsOf(profile).value_or(config::PluginFacts()))) {
    if (Has(left_out, one.Name())) continue;
    if (one.kind != Kind::kVariable) {
      if (!one.IsMetBy(config)) gaps.push_back({one});
    } else if (one.item != one.Name() + "=" + FieldOf(config, one.Name(), "value")) {
      gaps.push_back({one, one.IsMetBy(config) || one.IsMetBy(defaults)});
    }
  }
  return gaps;
}

}  // namespace shim::wrap
