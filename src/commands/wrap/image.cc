#include "commands/wrap/image.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "commands/wrap/plugin_socket.h"
#include "lib/base/status.h"

namespace shim::wrap {
namespace {

bool IsSocket(const std::string& value) {
  return value.starts_with("unix:") || value.ends_with(".sock") ||
         absl::StrContains(value, "CSI_ENDPOINT");
}

// A command that was copied from a Kubernetes manifest or a Nomad job names that engine's socket.
void RedirectSocket(std::vector<std::string>& command, const std::string& socket_flag,
                    const std::string& endpoint) {
  for (size_t i = 1; i < command.size(); ++i) {
    const std::string flag = FlagName(command[i]);
    if (flag.empty() || (!IsSocketFlag(command[i]) && flag != FlagName(socket_flag))) continue;
    const size_t equals = command[i].find('=');
    if (equals != std::string::npos && IsSocket(command[i].substr(equals + 1))) {
      command[i].replace(equals + 1, std::string::npos, endpoint);
    } else if (equals == std::string::npos && i + 1 < command.size() && IsSocket(command[i + 1])) {
      command[i + 1] = endpoint;
    }
  }
}

void AddFlag(std::vector<std::string>& command, const std::string& flag) {
  const std::string name = FlagName(flag);
  const auto same = [&](const std::string& word) { return FlagName(word) == name; };
  if (name.empty() || std::none_of(command.begin(), command.end(), same)) command.push_back(flag);
}

}  // namespace

std::vector<std::string> CommandOf(const Json& image, const std::vector<std::string>& words) {
  std::vector<std::string> command = http::Texts(image, {"Entrypoint"});
  // Flags alone are no command, so they go after the image's.
  if (words.empty() || (command.empty() && words[0].starts_with('-'))) {
    for (const std::string& word : http::Texts(image, {"Cmd"})) command.push_back(word);
  }
  command.insert(command.end(), words.begin(), words.end());
  return command;
}

absl::StatusOr<Json> ConfigForImage(const Json& image, const config::PluginFacts& facts,
                                    const std::vector<std::string>& words) {
  ASSIGN_OR_RETURN(Json config,
                   ParsePluginConfig(config::BuiltInFiles().at("config.json"), "config.json"));
  const std::string endpoint =
      absl::StrCat("unix://", kSocketFolder, http::Text(config, {"interface", "socket"}));
  std::vector<std::string> command =
      CommandOf(facts.command.empty() ? image : Json{{"Entrypoint", facts.command}}, words);
  if (command.empty() || command[0].starts_with('-')) {
    return absl::InvalidArgumentError("it has no entrypoint: give the plugin's command after --");
  }
  RedirectSocket(command, facts.socket_flag, endpoint);
  if (!facts.socket_flag.empty()) AddFlag(command, facts.socket_flag + "=" + endpoint);
  for (const std::string& flag : facts.args) AddFlag(command, flag);
  config["entrypoint"] = command;
  config["workdir"] = http::Text(image, {"WorkingDir"});
  for (const std::string& variable : http::Texts(image, {"Env"})) {
    if (!variable.starts_with("CSI_ENDPOINT=")) AddSetting(config, variable);
  }
  AddFacts(config, facts);
  return config;
}

bool IsForImage(const Json& config) {
  return http::Text(config, {"documentation"}) == "Made by csi-shim wrap";
}

void AddFacts(Json& config, const config::PluginFacts& facts) {
  for (const std::string& setting : facts.settings) AddSetting(config, setting);
  for (const std::string& mount : facts.mounts) AddMount(config, mount);
  for (const std::string& capability : facts.capabilities) AddCapability(config, capability);
  for (const std::string& device : facts.devices) AddDevice(config, device);
}

}  // namespace shim::wrap
