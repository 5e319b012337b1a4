#include "proxy/config/settings.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/system.h"
#include "proxy/config/profile.h"
#include "proxy/config/values.h"

namespace shim::config {
namespace {

constexpr char kVariablePrefix[] = "CSI_SHIM_";

struct Given {
  std::string text;
  std::string place;  // The flag, the variable, or the file, line and key.
};

// What one source says, by setting.
using Layer = std::map<std::string, Given>;

const Description* FindRow(const std::string& name) {
  const auto row = std::ranges::find(Descriptions(), name, &Description::name);
  return row == Descriptions().end() ? nullptr : &*row;
}

std::vector<std::string> SettingNames() {
  std::vector<std::string> names;
  for (const Description& row : Descriptions()) names.push_back(row.name);
  return names;
}

std::string Trimmed(const std::string& text) {
  return std::string(absl::StripAsciiWhitespace(text));
}

absl::StatusOr<Layer> FromFlags(const std::map<std::string, std::string>& flags) {
  Layer layer;
  for (const auto& [name, text] : flags) {
    if (FindRow(name) == nullptr) return absl::InvalidArgumentError("unknown flag --" + name);
    if (!text.empty()) layer[name] = {text, "--" + name};
  }
  return layer;
}

absl::StatusOr<Layer> FromVariables(const std::map<std::string, std::string>& environment) {
  Layer layer;
  for (const auto& [variable, text] : environment) {
    if (!variable.starts_with(kVariablePrefix) || Trimmed(text).empty()) continue;
    const std::string name = Entry{variable.substr(sizeof kVariablePrefix - 1)}.Name();
    if (FindRow(name) == nullptr) {
      return absl::InvalidArgumentError("unknown variable " + variable + ": the nearest is " +
                                        VariableOf(Nearest(name, SettingNames())));
    }
    layer[name] = {Trimmed(text), variable};
  }
  return layer;
}

// A table's name is the front of its keys' names: `[repair] wake` is "repair-wake".
absl::Status AddEntry(const Entry& entry, const std::string& name, Layer& layer) {
  if (entry.kind == Entry::Kind::kTable && FindRow(name) == nullptr) {
    for (const Entry& child : entry.children) {
      RETURN_IF_ERROR(AddEntry(child, name + "-" + child.Name(), layer));
    }
    return absl::OkStatus();
  }
  const Description* row = FindRow(name);
  if (row == nullptr) return entry.Unknown(name, SettingNames());
  if (name == "config") return entry.Error("config: one file cannot name another");
  std::string text = Trimmed(entry.text);
  if (entry.kind == Entry::Kind::kList && row->value == "LIST") {
    ASSIGN_OR_RETURN(const std::vector<std::string> items, entry.Strings());
    text = absl::StrJoin(items, ",");
  } else if (entry.kind == Entry::Kind::kList || entry.kind == Entry::Kind::kTable) {
    return entry.Error(name + ": expected one value, " + row->value);
  }
  if (text.empty() || layer.emplace(name, Given{text, entry.place + ": " + name}).second) {
    return absl::OkStatus();
  }
  return entry.Error(name + " is given twice");
}

absl::StatusOr<Layer> FromDocument(const Entry& document) {
  PluginFacts unused;
  RETURN_IF_ERROR(ReadPluginFacts(document, unused));
  Layer layer;
  for (const Entry& entry : document.children) {
    if (entry.Name() != "plugin") RETURN_IF_ERROR(AddEntry(entry, entry.Name(), layer));
  }
  return layer;
}

absl::StatusOr<Layer> FromFile(const Given& path) {
  const absl::StatusOr<std::string> bytes = ReadConfigFile(path.text);
  if (!bytes.ok()) return base::Within(path.place, bytes.status());
  ASSIGN_OR_RETURN(const Entry document, ParseDocument(*bytes, path.text));
  return FromDocument(document);
}

absl::StatusOr<Layer> FromProfile(const Given& name) {
  if (name.text.empty() || absl::AsciiStrToLower(name.text) == "none") return Layer();
  const absl::StatusOr<Entry> document = ReadProfile(name.text);
  if (!document.ok()) return base::Within(name.place, document.status());
  return FromDocument(*document);
}

absl::Status Apply(const Layer& layer, Settings& settings) {
  for (const auto& [name, given] : layer) {
    const absl::Status status = FindRow(name)->set(given.text, settings);
    if (status.ok()) continue;
    const std::string value =
        FindRow(name)->secret ? "" : " = \"" + given.text.substr(0, 200) + "\"";
    return absl::InvalidArgumentError(given.place + value + ": " + base::Why(status));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Settings> Load(const Sources& sources) {
  ASSIGN_OR_RETURN(Layer given, FromFlags(sources.flags));
  ASSIGN_OR_RETURN(Layer variables, FromVariables(sources.environment));
  given.merge(variables);  // Keeps what `given` has already.
  Settings settings;
  if (given.contains("config") && sources.other_file != "") {
    Given path = given["config"];
    path.text = sources.other_file.value_or(path.text);
    ASSIGN_OR_RETURN(Layer file, FromFile(path));
    // A fault in the file is reported even while a flag or a variable hides it.
    Settings unused;
    RETURN_IF_ERROR(Apply(file, unused));
    given.merge(file);
  }
  if (!given.contains("profile")) given["profile"] = {ProfileFor(sources.plugin_name)};
  ASSIGN_OR_RETURN(Layer profile, FromProfile(given["profile"]));
  given.merge(profile);
  const auto endpoint = sources.environment.find("CSI_ENDPOINT");
  if (endpoint != sources.environment.end() && !Trimmed(endpoint->second).empty()) {
    given.emplace("listen", Given{Trimmed(endpoint->second), endpoint->first});
  }
  settings.node_id = os::HostName();
  RETURN_IF_ERROR(Apply(given, settings));
  absl::AsciiStrToLower(&settings.profile);
  return settings;
}

std::string VariableOf(const std::string& name) {
  return kVariablePrefix + absl::StrReplaceAll(absl::AsciiStrToUpper(name), {{"-", "_"}});
}

}  // namespace shim::config
