#include "commands/wrap/plugin_config.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <sstream>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "proxy/config/values.h"

namespace shim::wrap {
namespace {

// Every key that Docker reads, with a value of its type.
constexpr char kShape[] = R"({
  "description": "", "documentation": "", "dockerVersion": "", "entrypoint": [""], "workdir": "",
  "propagatedMount": "", "ipcHost": false, "pidHost": false, "network": {"type": ""},
  "user": {"uid": 0, "gid": 0}, "rootfs": {"type": "", "diff_ids": [""]},
  "interface": {"socket": "", "types": [""], "protocolScheme": ""},
  "args": {"name": "", "description": "", "settable": [""], "value": [""]},
  "env": [{"name": "", "description": "", "settable": [""], "value": ""}],
  "mounts": [{"name": "", "description": "", "settable": [""], "source": "", "destination": "",
              "type": "", "options": [""]}],
  "linux": {"capabilities": [""], "allowAllDevices": false,
            "devices": [{"name": "", "description": "", "settable": [""], "path": ""}]}
})";

// The line of each key, by its path, such as "env/0/name". `text` is valid JSON.
std::map<std::string, int> KeyLines(const std::string& text) {
  using Event = Json::parse_event_t;
  std::istringstream stream(text);
  std::map<std::string, int> lines;
  std::vector<std::string> path;
  std::vector<int> counts;  // Of the elements seen so far; -1 in an object.
  int line = 1;
  std::streamoff counted = 0;
  const auto follow = [&](int, Event event, Json& parsed) {
    for (const std::streamoff at = stream.tellg(); counted < at; ++counted) {
      if (text[counted] == '\n') ++line;
    }
    if (event == Event::object_end || event == Event::array_end) {
      path.pop_back();
      counts.pop_back();
    } else if (event == Event::key) {
      path.back() = http::Text(parsed);
      lines[absl::StrJoin(path, "/")] = line;
    } else {
      if (!counts.empty() && counts.back() >= 0) path.back() = absl::StrCat(counts.back()++);
      if (event == Event::value) return true;
      path.emplace_back();
      counts.push_back(event == Event::array_start ? 0 : -1);
    }
    return true;
  };
  std::ignore = Json::parse(stream, follow, false);
  return lines;
}

std::string TypeInWords(const Json& shape) {
  if (shape.is_array()) return shape[0].is_string() ? "a list of strings" : "a list of objects";
  if (shape.is_object()) return "an object";
  if (shape.is_boolean()) return "true or false";
  return shape.is_string() ? "a string in quotes" : "a whole number";
}

struct Normaliser {
  std::string file_name;
  std::map<std::string, int> lines;
  bool keep_unknown = false;

  absl::StatusOr<Json> Config(const Json& value) const {
    ASSIGN_OR_RETURN(const Json shape, http::ParseJson(kShape));
    ASSIGN_OR_RETURN(Json config, Value(value, shape, ""));
    config.erase("rootfs");  // Docker fills in both.
    config.erase("dockerVersion");
    return config;
  }

  absl::Status Error(std::string path, const std::string& what) const {
    while (path.find('/') != std::string::npos && !lines.contains(path)) {
      path.erase(path.rfind('/'));
    }
    const auto line = lines.find(path);
    return absl::InvalidArgumentError(
        absl::StrCat(file_name, ":", line == lines.end() ? 1 : line->second, ": ", what));
  }

  absl::StatusOr<Json> Value(const Json& value, const Json& shape, const std::string& path) const {
    if (value.type() != shape.type()) {
      return Error(path, (path.empty() ? "" : path + ": ") + "expected " + TypeInWords(shape));
    }
    if (value.is_object()) return Object(value, shape, path.empty() ? "" : path + "/");
    if (!value.is_array()) return value;
    Json list = Json::array();
    for (size_t i = 0; i < value.size(); ++i) {
      if (value[i].is_null()) continue;
      ASSIGN_OR_RETURN(Json item, Value(value[i], shape[0], absl::StrCat(path, "/", i)));
      list.push_back(std::move(item));
    }
    return list;
  }

  absl::StatusOr<Json> Object(const Json& value, const Json& shape, const std::string& in) const {
    std::vector<std::string> valid;
    for (const auto& member : http::Members(shape)) valid.push_back(member.first);
    Json object = Json::object();
    for (const auto& member : http::Members(value)) {
      const std::string& key = member.first;
      const auto known = std::ranges::find_if(
          valid, [&](const std::string& name) { return absl::EqualsIgnoreCase(name, key); });
      if (known == valid.end() && !keep_unknown) {
        return Error(in + key, absl::StrCat("unknown key \"", key, "\": the nearest is \"",
                                            config::Nearest(key, valid), "\""));
      }
      if (member.second.is_null()) continue;
      if (known == valid.end()) {
        object[key] = member.second;
      } else if (object.contains(*known)) {
        return Error(in + key, *known + " is given twice");
      } else {
        ASSIGN_OR_RETURN(object[*known], Value(member.second, shape[*known], in + key));
      }
    }
    return object;
  }
};

std::string LastPart(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

absl::StatusOr<Json> ParsePluginConfig(const std::string& text, const std::string& file_name) {
  if (!base::IsUtf8(text))
    return absl::InvalidArgumentError(file_name + ": not valid JSON: save it as UTF-8");
  const absl::StatusOr<Json> json = http::ParseJson(text);
  if (!json.ok()) return absl::InvalidArgumentError(file_name + ": " + base::Why(json.status()));
  return Normaliser{file_name, KeyLines(text)}.Config(*json);
}

absl::StatusOr<Json> NormalPluginConfig(const Json& config) {
  return Normaliser{.file_name = "config.json", .keep_unknown = true}.Config(config);
}

Json* FindBy(Json& list, const std::string& key, const std::string& value) {
  if (list.is_null()) list = Json::array();
  for (Json& item : list) {
    if (http::Text(item, {key}) == value) return &item;
  }
  return nullptr;
}

std::string FlagName(const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));
  const size_t start = flag.find_first_not_of('-');
  return start == 0 || start == std::string::npos ? "" : flag.substr(start);
}

void AddSetting(Json& config, const std::string& setting, const std::string& description) {
  const size_t equals = setting.find('=');
  const std::string name = setting.substr(0, equals);
  Json* variable = FindBy(config["env"], "name", name);
  if (variable == nullptr) variable = &config["env"].emplace_back(Json{{"name", name}});
  (*variable)["settable"] = {"value"};
  if (!description.empty()) (*variable)["description"] = description;
  if (equals != std::string::npos) (*variable)["value"] = setting.substr(equals + 1);
}

void AddMount(Json& config, const std::string& mount, std::string name) {
  std::vector<std::string> parts = absl::StrSplit(mount, ':');
  parts.resize(3, "rw");
  const std::string& destination = parts[1];
  if (FindBy(config["mounts"], "destination", destination) != nullptr) return;
  if (parts[0] == "tmpfs") {
    config["mounts"].push_back(
        {{"type", "tmpfs"}, {"source", "tmpfs"}, {"destination", destination}});
    return;
  }
  if (name.empty()) name = LastPart(destination);
  if (name.empty() || FindBy(config["mounts"], "name", name) != nullptr) name = destination;
  config["mounts"].push_back({{"name", name},
                              {"type", "bind"},
                              {"source", parts[0]},
                              {"destination", destination},
                              {"options", Json::array({"rbind", parts[2]})},
                              {"settable", Json::array({"source"})}});
}

void AddCapability(Json& config, const std::string& capability) {
  std::string name = absl::AsciiStrToUpper(capability);
  if (!name.starts_with("CAP_")) name.insert(0, "CAP_");
  Json& list = config["linux"]["capabilities"];
  if (std::find(list.begin(), list.end(), name) == list.end()) list.push_back(name);
}

void AddDevice(Json& config, const std::string& device) {
  Json& section = config["linux"];
  if (device == "all") {
    section["allowAllDevices"] = true;
  } else if (FindBy(section["devices"], "path", device) == nullptr) {
    section["devices"].push_back(
        {{"name", LastPart(device)}, {"path", device}, {"settable", Json::array({"path"})}});
  }
}

}  // namespace shim::wrap
