#include "commands/wrap/plugin_socket.h"

#include <absl/strings/match.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

namespace shim::wrap {
namespace {

bool IsSocket(const std::string& value) {
  return (value.starts_with("unix:") || value.ends_with(".sock")) && !absl::StrContains(value, '$');
}

// The last flag counts. A word may be a whole command for `sh -c`.
std::string SocketInFlags(const Json& config) {
  std::vector<std::string> words = http::Texts(config, {"entrypoint"});
  for (const std::string& word : http::Texts(config, {"args", "value"})) words.push_back(word);
  std::string socket;
  std::string previous;
  for (const std::string& word : words) {
    const std::vector<std::string> parts =
        absl::StrSplit(word, absl::ByAnyChar(" \t\n=\"';"), absl::SkipEmpty());
    for (const std::string& part : parts) {
      if (IsSocketFlag(previous) && IsSocket(part)) socket = part;
      previous = part;
    }
  }
  return socket;
}

void Replace(Json& words, const std::string& from, const std::string& to) {
  for (Json& word : words) word = absl::StrReplaceAll(http::Text(word), {{from, to}});
}

}  // namespace

bool IsSocketFlag(const std::string& word) {
  const std::string name = FlagName(word);
  return name == "endpoint" || name == "csi-endpoint" || name == "csi-address" ||
         name == "server-socket";
}

std::string MendSocket(Json& config, const Contents& contents) {
  const std::string own = http::Text(config, {"interface", "socket"});
  if (contents.NamesSocket(own)) return "";  // Its start script has the last word.
  std::string named = SocketInFlags(config);
  Json* variable = config.contains("env") ? FindBy(config["env"], "name", "CSI_ENDPOINT") : nullptr;
  const std::string in_variable = variable == nullptr ? "" : http::Text(*variable, {"value"});
  if (named.empty() && IsSocket(in_variable)) named = in_variable;
  if (named.empty() || named.substr(named.find_last_of("/:") + 1) == own) return "";
  const std::string wanted = (named.starts_with("unix:") ? "unix://" : "") + (kSocketFolder + own);
  Replace(config["entrypoint"], named, wanted);
  if (!http::Items(config, {"args", "value"}).empty())
    Replace(config["args"]["value"], named, wanted);
  if (in_variable == named) (*variable)["value"] = wanted;
  return named;
}

}  // namespace shim::wrap
