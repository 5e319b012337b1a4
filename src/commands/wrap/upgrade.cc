#include "commands/wrap/upgrade.h"

#include <absl/random/random.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include "commands/wrap/loopback_registry.h"
#include "lib/base/status.h"

namespace shim::wrap {
namespace {

using Variables = std::map<std::string, std::string>;

Variables DefaultsOf(const Json& config) {
  Variables defaults;
  for (const Json& variable : http::Items(config, {"env"}))
    defaults[http::Text(variable, {"name"})] = http::Text(variable, {"value"});
  return defaults;
}

Variables DevicesOf(const Json& config) {
  Variables devices;
  for (const Json& device : http::Items(config, {"linux", "devices"}))
    devices[http::Text(device, {"path"})] = http::Text(device, {"name"});
  return devices;
}

// A variable cannot be removed. It can be emptied, but only while the config names it.
struct VariableChanges {
  std::vector<std::string> before;
  std::vector<std::string> after;
  std::vector<std::string> after_failure;
};

VariableChanges PlanVariables(const Json& plugin, Json& config) {
  Variables present;
  for (const std::string& text : http::Texts(plugin, {"Settings", "Env"}))
    present.insert(absl::StrSplit(text, absl::MaxSplits('=', 1)));
  const Variables defaults = DefaultsOf(config);
  VariableChanges changes;
  for (const Json& variable : http::Items(plugin, {"Config", "Env"})) {
    const std::string name = http::Text(variable, {"Name"});
    if (!defaults.contains(name) && !present[name].empty() &&
        !http::Items(variable, {"Settable"}).empty()) {
      changes.before.push_back(name + ".value=");
      changes.after_failure.push_back(changes.before.back() + present[name]);
    }
  }
  for (const auto& [name, value] : defaults) {
    if (present[name] == value) continue;
    AddSetting(config, name);
    changes.after.push_back(absl::StrCat(name, ".value=", value));
  }
  return changes;
}

absl::StatusOr<Json> ConfigIn(const tar::Tree& files) {
  std::string text;
  RETURN_IF_ERROR(files([&](const tar::Entry& entry, const tar::Source& content) {
    if (entry.path != "config.json") return absl::OkStatus();
    return tar::Drain(content, [&](std::string_view piece) {
      text += piece;
      return absl::OkStatus();
    });
  }));
  return http::ParseJson(text);
}

absl::StatusOr<Blob> LayerOf(const tar::Tree& files) {
  const tar::Tree rootfs = [files](const tar::Visitor& visit) {
    return files([&](tar::Entry entry, const tar::Source& content) {
      constexpr std::string_view kFolder = "rootfs/";
      if (!entry.path.starts_with(kFolder)) return absl::OkStatus();
      entry.path.erase(0, kFolder.size());
      entry.hardlink.erase(0, kFolder.size());
      return visit(entry, content);
    });
  };
  return Blob::Of("application/vnd.oci.image.layer.v1.tar",
                  [rootfs](const tar::Sink& sink) { return tar::WriteArchive(rootfs, sink); });
}

Json Descriptor(const Blob& blob) {
  return {{"mediaType", blob.media_type}, {"size", blob.size}, {"digest", blob.digest}};
}

absl::StatusOr<std::map<std::string, Blob>> BlobsOf(Json config, const tar::Tree& files,
                                                    const std::string& tag) {
  constexpr char kManifestType[] = "application/vnd.docker.distribution.manifest.v2+json";
  ASSIGN_OR_RETURN(const Blob layer, LayerOf(files));
  config["rootfs"] = {{"type", "layers"}, {"diff_ids", Json::array({layer.digest})}};
  ASSIGN_OR_RETURN(const Blob settings,
                   Blob::OfText("application/vnd.docker.plugin.v1+json", http::Dump(config)));
  const Json contents = {{"schemaVersion", 2},
                         {"mediaType", kManifestType},
                         {"config", Descriptor(settings)},
                         {"layers", Json::array({Descriptor(layer)})}};
  ASSIGN_OR_RETURN(const Blob manifest, Blob::OfText(kManifestType, http::Dump(contents)));
  return std::map<std::string, Blob>{{tag, manifest},
                                     {manifest.digest, manifest},
                                     {settings.digest, settings},
                                     {layer.digest, layer}};
}

// Docker keeps the new reference in place of the old one, whose path chooses the profile.
std::string RepositoryOf(const Json& plugin) {
  std::string name = http::Text(plugin, {"PluginReference"});
  if (name.empty()) name = http::Text(plugin, {"Name"});
  name = name.substr(0, name.find('@'));
  name = name.substr(0, name.find(':', name.rfind('/') + 1));
  const size_t slash = name.find('/');
  return slash != std::string::npos && name.find_first_of(".:") < slash ? name.substr(slash + 1)
                                                                        : name;
}

}  // namespace

std::string UpgradeObstacle(const Json& from, const Json& to) {
  if (http::At(from, {"interface", "socket"}) != http::At(to, {"interface", "socket"}))
    return "its socket gets another name";
  if (DevicesOf(from) != DevicesOf(to)) return "its devices change";
  if (http::Texts(from, {"args", "value"}) != http::Texts(to, {"args", "value"}))
    return "its default arguments change";
  return "";
}

absl::Status UpgradePlugin(const docker::Client& docker, const Host& host, const Json& plugin,
                           const tar::Tree& files, const std::vector<std::string>& assignments) {
  const std::string name = http::Text(plugin, {"Name"});
  ASSIGN_OR_RETURN(Json config, ConfigIn(files));
  VariableChanges changes = PlanVariables(plugin, config);

  // The plugin's files may hold a token, and other users of this host cannot guess the tag.
  absl::BitGen random;
  const std::string tag = absl::StrCat(absl::Hex(absl::Uniform<uint64_t>(random)),
                                       absl::Hex(absl::Uniform<uint64_t>(random)));
  ASSIGN_OR_RETURN(auto blobs, BlobsOf(config, files, tag));
  ASSIGN_OR_RETURN(const auto registry, LoopbackRegistry::Start(std::move(blobs), host.process));
  RETURN_IF_ERROR(SetPlugin(docker, name, changes.before));
  const std::string remote = absl::StrCat(registry->address(), "/", RepositoryOf(plugin), ":", tag);
  if (absl::Status pulled = PullPlugin(docker, name, remote); !pulled.ok()) {
    SetPlugin(docker, name, changes.after_failure).IgnoreError();
    return pulled;
  }
  changes.after.insert(changes.after.end(), assignments.begin(), assignments.end());
  return SetPlugin(docker, name, changes.after);
}

absl::Status PruneLayers(const docker::Client& docker) {
  constexpr char kName[] = "csi-shim-prune:latest";
  const tar::Tree nothing = [](const tar::Visitor& visit) -> absl::Status {
    RETURN_IF_ERROR(
        visit({.path = "config.json", .mode = S_IFREG | 0644, .size = 2}, tar::TextSource("{}")));
    return visit({.path = "rootfs", .mode = S_IFDIR | 0755}, tar::TextSource(""));
  };
  // It exists already if an earlier run was cut short here.
  CreatePlugin(docker, kName, [&](const tar::Sink& sink) {
    return tar::WriteArchive(nothing, sink);
  }).IgnoreError();
  return RemovePlugin(docker, kName);
}

}  // namespace shim::wrap
