#include "commands/wrap/plugin.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <sys/stat.h>

#include "commands/wrap/image.h"
#include "commands/wrap/requirements.h"
#include "core/model/places.h"
#include "lib/base/status.h"
#include "lib/docker/own_image.h"
#include "lib/os/file.h"
#include "proxy/config/settings.h"

namespace shim::wrap {
namespace {

constexpr char kConfigFile[] = "config.toml";

std::string ShimPath(const std::string& name) { return absl::StrCat("/", kShimFolder, "/", name); }

// `serve` moves a plugin by rewriting its arguments and variables, so the socket's path must stand
// there in full, and in no script.
bool CanMove(const Json& config, const OperatorSettings& settings, const Contents& contents) {
  const std::string socket = http::Text(config, {"interface", "socket"});
  std::vector<std::string> words = http::Texts(config, {"entrypoint"});
  for (const std::string& word : http::Texts(config, {"args", "value"})) words.push_back(word);
  for (const Json& each : http::Items(config, {"env"}))
    words.push_back(http::Text(each, {"value"}));
  for (const OperatorSetting& setting : settings) words.push_back(setting.value);
  bool named = false;
  for (const std::string& word : words) {
    if (word.find(socket) == std::string::npos) continue;
    const size_t at = word.find(kSocketFolder + socket);
    if (at == std::string::npos || (at > 0 && absl::ascii_isalnum(word[at - 1]))) return false;
    named = true;
  }
  return named && !contents.NamesSocket(socket);
}

// Docker calls the shim at `listen`. A plugin that cannot be moved from that very path gets a
// folder of its own there, or else the shim takes another name.
void PutShimInFront(Json& config, std::string listen, bool can_move) {
  const std::string own = http::Text(config, {"interface", "socket"});
  const std::vector<std::string> rights = http::Texts(config, {"linux", "capabilities"});
  if (listen == own && !can_move && std::ranges::count(rights, "CAP_SYS_ADMIN") == 0)
    listen = own == "csi-shim.sock" ? "csi-shim-2.sock" : "csi-shim.sock";
  std::vector<std::string> command = {ShimPath(kProgramFile), "serve", "--listen",
                                      kSocketFolder + listen};
  if (listen != own) {
    command.insert(command.end(), {"--upstream", kSocketFolder + own});
  } else if (!can_move) {
    command.insert(command.end(), {"--private-socket-folder", "true"});
  }
  command.emplace_back("--");
  for (const std::string& word : http::Texts(config, {"entrypoint"})) command.push_back(word);
  config["entrypoint"] = command;
  config["interface"]["socket"] = listen;
}

// As variables, and not as flags, so that `docker plugin set` can change them.
void AddShimSettings(Json& config, const Recipe& recipe) {
  for (const config::Description& setting : config::Descriptions()) {
    if (setting.name == "listen" || setting.name == "private-socket-folder") continue;
    AddSetting(config, config::VariableOf(setting.name), setting.help);
  }
  const auto preset = [&](const char* name, const std::string& value) {
    AddSetting(config, config::VariableOf(name) + "=" + value);
  };
  if (!recipe.profile.empty()) preset("profile", recipe.profile);
  if (!recipe.config_text.empty()) preset("config", ShimPath(kConfigFile));
  if (http::Text(config, {"propagatedMount"}).empty()) config["propagatedMount"] = kPublishedFolder;
  // The shim knows a managed plugin by the usual folder.
  if (const std::string kept = config["propagatedMount"]; kept != kPublishedFolder) {
    preset("engine", "swarm");
    preset("state-dir", kept + core::kStateFolder);
  }
}

// A mount outside the propagated folder would give a container an empty one.
void OfferNamedVolumes(Json& config) {
  constexpr char kType[] = "docker.volumedriver/1.0";
  if (os::IsWithin(kPublishedFolder, http::Text(config, {"propagatedMount"})) &&
      std::ranges::count(http::Texts(config, {"interface", "types"}), kType) == 0) {
    config["interface"]["types"].push_back(kType);
  }
}

// Whether the plugin or its operator has given the shim a way to Docker's API.
bool HasOwnApi(Json config, const Recipe& recipe) {
  const config::Entry file =
      config::ParseDocument(recipe.config_text, "").value_or(config::Entry());
  const auto is_host = [](const config::Entry& key) { return key.Name() == "docker-host"; };
  const auto is_socket = [](const Json& mount) {
    return std::set<std::string>{"/var/run/docker.sock", "/run/docker.sock", "/var/run", "/run"}
        .contains(http::Text(mount, {"destination"}));
  };
  return std::ranges::any_of(file.children, is_host) ||
         std::ranges::any_of(http::Items(config, {"mounts"}), is_socket) ||
         FindBy(config["env"], "name", "DOCKER_HOST") != nullptr ||
         FindBy(config["env"], "name", config::VariableOf("docker-host"))->contains("value");
}

absl::Status VisitText(const std::string& path, const std::string& text, mode_t mode,
                       const tar::Visitor& visit) {
  return visit({.path = path, .mode = S_IFREG | mode, .size = std::ssize(text)},
               tar::TextSource(text));
}

absl::Status VisitFolder(const std::string& path, const tar::Visitor& visit) {
  return visit({.path = path, .mode = S_IFDIR | 0755}, tar::TextSource(""));
}

void FillInNodeName(Json& value, const std::string& name) {
  if (value.is_string()) {
    value = absl::StrReplaceAll(http::Text(value), {{config::kNodeIdMark, name}});
  } else if (value.is_structured()) {
    for (Json& part : value) FillInNodeName(part, name);
  }
}

}  // namespace

tar::Tree Plugin::Files(Progress& progress) const {
  return [this, files = progress.Counting(rootfs)](const tar::Visitor& visit) -> absl::Status {
    RETURN_IF_ERROR(VisitText("config.json", http::Dump(config, 2) + "\n", 0644, visit));
    RETURN_IF_ERROR(VisitFolder("rootfs", visit));
    RETURN_IF_ERROR(files([&](tar::Entry entry, const tar::Source& content) {
      if (entry.path.empty() || (IsInShimFolder(entry.path) && !keeps_shim))
        return absl::OkStatus();
      entry.path.insert(0, "rootfs/");
      if (!entry.hardlink.empty()) entry.hardlink.insert(0, "rootfs/");
      return visit(entry, content);
    }));
    if (shim_files.empty()) return absl::OkStatus();
    RETURN_IF_ERROR(VisitFolder(absl::StrCat("rootfs/", kShimFolder), visit));
    for (const auto& [name, text] : shim_files) {
      RETURN_IF_ERROR(VisitText("rootfs" + ShimPath(name), text, 0600, visit));
    }
    return docker::VisitProgram(docker::kOwnProgram, "rootfs" + ShimPath(kProgramFile), visit);
  };
}

Plugin Wrapped(const Source& source, const Recipe& recipe, const Source* replaced) {
  const OperatorSettings& settings = (replaced != nullptr ? *replaced : source).settings;
  // Swarm goes on calling the socket that it first met.
  const std::string listen =
      http::Text(replaced != nullptr ? replaced->config : recipe.original, {"interface", "socket"});
  Plugin plugin{.config = recipe.original,
                .rootfs = source.rootfs,
                .contents = source.contents,
                .shim_files = {{kRecipeFile, RecipeText(recipe)}}};
  if (!recipe.config_text.empty()) plugin.shim_files[kConfigFile] = recipe.config_text;
  PutShimInFront(plugin.config, listen, CanMove(recipe.original, settings, source.contents));
  AddShimSettings(plugin.config, recipe);
  AddFacts(plugin.config, recipe.additions);
  if (recipe.docker_socket) {
    AddMount(plugin.config, "/var/run/docker.sock:/var/run/docker.sock", kDockerSocketMount);
  }
  if (recipe.docker_socket || HasOwnApi(plugin.config, recipe)) {
    OfferNamedVolumes(plugin.config);
  } else {
    // An earlier mount may have left an empty file at the socket's path.
    AddSetting(plugin.config, config::VariableOf("docker-host") + "=none");
  }
  NoteLeftOut(plugin.config, recipe.left_out);
  plugin.settings = KeepSettings(settings, plugin.config);
  return plugin;
}

bool IsInstalled(const Plugin& plugin, const Source& installed) {
  const auto has = [&](const auto& file) {
    return installed.contents.ShimFile(file.first) == file.second;
  };
  const absl::StatusOr<uint64_t> own = ChecksumOfFile(docker::kOwnProgram);
  return std::ranges::all_of(plugin.shim_files, has) && own.ok() &&
         installed.contents.shim_checksum() == *own &&
         (plugin.keeps_files || installed.contents.checksum() == plugin.contents.checksum());
}

Plugin Unwrapped(const Source& source, const Recipe& recipe, std::string node_name) {
  Plugin plugin{.config = recipe.original, .rootfs = source.rootfs, .contents = source.contents};
  // Its data may be in a folder that was mounted when it was wrapped.
  config::PluginFacts additions = recipe.additions;
  std::erase_if(additions.settings,
                [](const std::string& one) { return one.starts_with("CSI_SHIM_"); });
  AddFacts(plugin.config, additions);
  OperatorSettings settings = source.settings;
  for (const OperatorSetting& setting : settings) {
    if (setting.name == config::VariableOf("node-id") && !setting.value.empty()) {
      node_name = setting.value;
    }
  }
  FillInNodeName(plugin.config, node_name);
  for (OperatorSetting& setting : settings) {
    absl::StrReplaceAll({{config::kNodeIdMark, node_name}}, &setting.value);
  }
  plugin.settings = KeepSettings(settings, plugin.config);
  return plugin;
}

}  // namespace shim::wrap
