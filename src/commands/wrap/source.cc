#include "commands/wrap/source.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <fcntl.h>

#include <filesystem>
#include <memory>

#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "proxy/config/document.h"

namespace shim::wrap {
namespace {

tar::Tree FolderTree(const std::string& folder) {
  return [folder](const tar::Visitor& visit) { return tar::ReadFolder(folder, visit); };
}

absl::StatusOr<Source> WithContents(Source source) {
  ASSIGN_OR_RETURN(source.contents, Contents::Of(source.rootfs));
  return source;
}

absl::StatusOr<Json> ReadJsonFile(const std::string& path) {
  ASSIGN_OR_RETURN(const std::string text, os::ReadFile(path, 4 * config::kMaxFileBytes));
  absl::StatusOr<Json> json = http::ParseJson(text);
  if (!json.ok()) return base::Within(path, json.status());
  return json;
}

// Nothing is left of it, however the process ends.
absl::StatusOr<os::Descriptor> OpenNameless(const std::string& parent) {
  ASSIGN_OR_RETURN(const os::TemporaryFolder folder, os::TemporaryFolder::Make(parent));
  return os::Open(folder / "image.tar", O_RDWR | O_CREAT | O_EXCL);
}

// Only a container's files can be had as one tree. It is never started.
absl::Status ExportImage(const docker::Client& docker, const std::string& image_id,
                         const tar::Sink& sink) {
  // What an interrupted run has left. No export takes longer.
  const std::string old = docker::Where({{"label", "csi-shim.role=wrap"}, {"until", "1h"}});
  docker.Post("/containers/prune" + old).IgnoreError();
  const Json spec = {{"Image", image_id},
                     {"Entrypoint", Json::array({"/never-started"})},
                     {"Labels", {{"csi-shim.role", "wrap"}}},
                     {"HostConfig", {{"NetworkMode", "none"}}}};
  ASSIGN_OR_RETURN(const Json created, docker.Post("/containers/create", spec, absl::Minutes(10)));
  const std::string container = "/containers/" + http::Escape(http::Text(created, {"Id"}));
  const http::Request request{
      .target = container + "/export",
      .timeout = absl::Hours(1),
      .download = [&](const http::Source& body) { return tar::Drain(body, sink); }};
  absl::Status status = docker.Send(request).status();
  status.Update(docker.Delete(container + "?v=true", absl::Minutes(10)));
  return status;
}

}  // namespace

absl::StatusOr<Source> ReadFolder(const std::string& folder) {
  const std::string file = std::filesystem::path(folder) / "config.json";
  const std::string rootfs = std::filesystem::path(folder) / "rootfs";
  if (!os::Exists(file) || !os::Exists(rootfs + "/")) {
    return absl::InvalidArgumentError(folder + " is no plugin folder: it has no " +
                                      (os::Exists(file) ? "rootfs/" : "config.json"));
  }
  ASSIGN_OR_RETURN(const std::string bytes, config::ReadConfigFile(file));
  Source source{.kind = Source::Kind::kFolder, .name = folder, .rootfs = FolderTree(rootfs)};
  ASSIGN_OR_RETURN(source.config, ParsePluginConfig(bytes, file));
  return WithContents(std::move(source));
}

absl::StatusOr<Source> ReadImage(const docker::Client& docker, const std::string& image,
                                 const std::string& scratch, const Console& console) {
  ASSIGN_OR_RETURN(const Json facts, docker.Get("/images/" + http::Escape(image) + "/json"));
  const std::string platform =
      http::Text(facts, {"Os"}) + "/" + http::Text(facts, {"Architecture"});
  if (platform != "linux/" + OwnArchitecture()) {
    return absl::InvalidArgumentError("cannot wrap " + image + ": it is for " + platform +
                                      ", and this csi-shim is for linux/" + OwnArchitecture());
  }
  ASSIGN_OR_RETURN(os::Descriptor opened, OpenNameless(scratch));
  const auto copy = std::make_shared<os::Descriptor>(std::move(opened));
  Progress progress(console, "Reading " + image, http::Number(facts, {"Size"}));
  const absl::Status exported =
      ExportImage(docker, http::Text(facts, {"Id"}), [&](std::string_view piece) {
        progress.Add(std::ssize(piece));
        return os::WriteAll(copy->get(), piece, "a copy of it in " + scratch);
      });
  if (!exported.ok()) {
    return absl::UnknownError("cannot read " + image + ": " + base::Why(exported));
  }
  Source source{.kind = Source::Kind::kImage,
                .name = image,
                .references = http::Texts(facts, {"RepoTags"}),
                .config = http::At(facts, {"Config"}),
                .rootfs = [copy](const tar::Visitor& visit) {
                  return tar::ReadArchive(
                      tar::FileSource(absl::StrCat("/proc/self/fd/", copy->get())), visit);
                }};
  source.references.insert(source.references.begin(), image);
  return WithContents(std::move(source));
}

absl::StatusOr<Source> ReadInstalled(const Host& host, const Json& plugin, Files files) {
  const std::string home = host.plugins + "/" + http::Text(plugin, {"Id"});
  const auto blob = [&](const std::string& digest) {
    return host.plugins + "/storage/blobs/" + absl::StrReplaceAll(digest, {{":", "/"}});
  };
  ASSIGN_OR_RETURN(const Json stored, ReadJsonFile(home + "/config.json"));
  Source source{
      .kind = Source::Kind::kInstalled,
      .name = http::Text(plugin, {"Name"}),
      .references = {http::Text(plugin, {"PluginReference"}), http::Text(plugin, {"Name"})},
      .rootfs = FolderTree(home + "/rootfs")};
  // In the API's copy, the operator's mounts and devices have overwritten the defaults.
  const absl::StatusOr<Json> made_with = ReadJsonFile(blob(http::Text(stored, {"Config"})));
  ASSIGN_OR_RETURN(source.config,
                   NormalPluginConfig(made_with.value_or(http::At(plugin, {"Config"}))));
  source.settings = SettingsOf(plugin, source.config);
  // Docker makes every plugin with one layer. Unlike the folder, it has no volume mounted in it.
  const std::vector<std::string> layers = http::Texts(stored, {"Blobsums"});
  if (layers.size() != 1) return WithContents(std::move(source));
  const tar::Tree layer = [file = blob(layers[0])](const tar::Visitor& visit) {
    return tar::ReadArchive(tar::FileSource(file), visit);
  };
  absl::StatusOr<Contents> contents = Contents::Of(layer);
  if (files == Files::kAsInstalled) source.rootfs = layer;
  if (!contents.ok() && files == Files::kAsTheyAre) return WithContents(std::move(source));
  if (!contents.ok())
    return base::Within("Docker's stored layer of " + source.name, contents.status());
  source.contents = *std::move(contents);
  return source;
}

}  // namespace shim::wrap
