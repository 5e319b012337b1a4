#include "proxy/config/profile.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::config {
namespace {

constexpr std::string_view kProfileSuffix = ".toml";

bool HasName(const PluginFacts& facts, const std::string& plugin) {
  const std::string program = plugin.substr(plugin.rfind('/') + 1);
  return std::any_of(facts.names.begin(), facts.names.end(), [&](const std::string& name) {
    if (!name.ends_with('*')) return program == name;
    return program.starts_with(name.substr(0, name.size() - 1));
  });
}

// Mirrors change the front of an image's name, so only its end counts.
bool HasImage(const PluginFacts& facts, const std::string& plugin) {
  std::string path = "/" + plugin.substr(0, plugin.find('@'));
  path = path.substr(0, path.find(':', path.rfind('/')));
  return std::any_of(facts.images.begin(), facts.images.end(),
                     [&](const std::string& image) { return path.ends_with("/" + image); });
}

absl::Status CheckVariable(const std::string& variable) {
  const size_t equals = variable.find('=');
  if (equals != std::string::npos && equals > 0 && equals + 1 < variable.size())
    return absl::OkStatus();
  return absl::InvalidArgumentError("\"" + variable + "\": expected NAME=value");
}

absl::Status ReadDangers(const Entry& table, PluginFacts& facts) {
  if (table.kind != Entry::Kind::kTable) return table.Error("dangers: expected a table");
  for (const Entry& entry : table.children) {
    if (entry.kind != Entry::Kind::kString) return entry.Error(entry.key + ": expected a string");
    facts.dangers[entry.key] = entry.text;
  }
  return absl::OkStatus();
}

absl::Status ReadFact(const Entry& entry, PluginFacts& facts) {
  struct List {
    std::vector<std::string> PluginFacts::*field;
    absl::Status (*check)(const std::string&) = nullptr;
  };
  static const std::map<std::string, List> kLists = {
      {"names", {&PluginFacts::names}},
      {"images", {&PluginFacts::images}},
      {"command", {&PluginFacts::command}},
      {"args", {&PluginFacts::args}},
      {"optional-args", {&PluginFacts::optional_args}},
      {"settings", {&PluginFacts::settings}},
      {"environment", {&PluginFacts::environment, CheckVariable}},
      {"mounts", {&PluginFacts::mounts, CheckMount}},
      {"optional-mounts", {&PluginFacts::optional_mounts, CheckMount}},
      {"devices", {&PluginFacts::devices}},
      {"notes", {&PluginFacts::notes}},
      {"omit", {&PluginFacts::omit}},
      {"capabilities", {&PluginFacts::capabilities}}};
  if (entry.Name() == "dangers") return ReadDangers(entry, facts);
  if (entry.Name() == "socket-flag") {
    if (entry.kind != Entry::Kind::kString) return entry.Error("socket-flag: expected a string");
    facts.socket_flag = entry.text;
    return absl::OkStatus();
  }
  const auto list = kLists.find(entry.Name());
  if (list == kLists.end()) {
    std::vector<std::string> valid = {"socket-flag", "dangers"};
    for (const auto& known : kLists) valid.push_back(known.first);
    return entry.Unknown(entry.Name(), valid);
  }
  const auto [field, check] = list->second;
  ASSIGN_OR_RETURN(facts.*field, entry.Strings());
  if (check == nullptr) return absl::OkStatus();
  for (const std::string& item : facts.*field)
    RETURN_IF_ERROR(base::Within(entry.place + ": " + list->first, check(item)));
  return absl::OkStatus();
}

}  // namespace

const std::map<std::string, std::string>& BuiltInFiles() {
  static const std::map<std::string, std::string> kFiles = {
#include "built_in.inc"
  };
  return kFiles;
}

std::vector<std::string> ProfileNames() {
  std::vector<std::string> names;
  for (const auto& [file, text] : BuiltInFiles()) {
    if (file.ends_with(kProfileSuffix)) {
      names.push_back(file.substr(0, file.size() - kProfileSuffix.size()));
    }
  }
  return names;
}

absl::StatusOr<Entry> ReadProfile(const std::string& name) {
  const auto file = BuiltInFiles().find(absl::AsciiStrToLower(name).append(kProfileSuffix));
  if (file != BuiltInFiles().end()) return ParseDocument(file->second, file->first);
  return absl::InvalidArgumentError("unknown profile \"" + name + "\": expected none, " +
                                    absl::StrJoin(ProfileNames(), ", "));
}

absl::StatusOr<PluginFacts> FactsOf(const std::string& profile) {
  PluginFacts facts;
  if (profile.empty() || profile == "none") return facts;
  ASSIGN_OR_RETURN(const Entry document, ReadProfile(profile));
  RETURN_IF_ERROR(ReadPluginFacts(document, facts));
  return facts;
}

std::string ProfileFor(const std::string& plugin) {
  static const std::map<std::string, PluginFacts> kProfiles = [] {
    std::map<std::string, PluginFacts> profiles;
    for (const std::string& name : ProfileNames())
      profiles[name] = FactsOf(name).value_or(PluginFacts());
    return profiles;
  }();
  if (plugin.empty()) return "";
  for (const auto& [name, facts] : kProfiles) {
    if (HasName(facts, plugin) || HasImage(facts, plugin)) return name;
  }
  return "";
}

absl::Status CheckMount(const std::string& mount) {
  const std::vector<std::string> parts = absl::StrSplit(mount, ':');
  if ((parts.size() == 2 || (parts.size() == 3 && (parts[2] == "ro" || parts[2] == "rw"))) &&
      (parts[0].starts_with('/') || parts[0] == "tmpfs") && parts[1].starts_with('/')) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError("\"" + mount + "\": expected /HOST-PATH:/PATH[:ro]");
}

absl::Status ReadPluginFacts(const Entry& document, PluginFacts& facts) {
  for (const Entry& table : document.children) {
    if (table.Name() != "plugin") continue;
    if (table.kind != Entry::Kind::kTable) return table.Error("plugin: expected a [plugin] table");
    for (const Entry& entry : table.children) RETURN_IF_ERROR(ReadFact(entry, facts));
  }
  return absl::OkStatus();
}

}  // namespace shim::config
