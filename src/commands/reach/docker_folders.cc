#include "commands/reach/docker_folders.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "commands/reach/relay.h"
#include "commands/wrap/contents.h"
#include "core/model/places.h"
#include "engines/swarm/api/objects.h"
#include "engines/swarm/api/specs.h"
#include "lib/base/status.h"
#include "lib/docker/own_image.h"
#include "proxy/admin/discovery.h"

namespace shim::reach {
namespace {

using http::Json;
using http::Text;

constexpr char kRole[] = "relay";
// It is empty. The relay is the plugin's own copy of the shim, and so fits its host and version.
constexpr char kImage[] = "localhost:0/csi-shim-relay:1";
constexpr absl::Duration kLongestStart = absl::Minutes(5);

Json ContainerFor(const std::string& plugin, const std::string& program,
                  const std::string& state_dir) {
  const Json mounts = {
      {{"Type", "bind"}, {"Source", program}, {"Target", "/csi-shim"}, {"ReadOnly", true}},
      {{"Type", "bind"}, {"Source", state_dir}, {"Target", state_dir}}};
  return {{"Image", kImage},
          {"Cmd", {"relay", "--state-dir", state_dir}},
          {"Labels", swarm_api::Labels(plugin, kRole)},
          {"OpenStdin", true},
          {"StdinOnce", true},
          {"HostConfig",
           {{"Mounts", mounts},
            {"AutoRemove", true},
            {"NetworkMode", "none"},
            {"ReadonlyRootfs", true},
            {"CapDrop", {"ALL"}},
            {"UsernsMode", "host"},
            {"SecurityOpt", {"label=disable"}},
            {"LogConfig", {{"Type", "none"}}}}}};
}

// A command that is killed before it has started its container leaves that behind.
void RemoveUnstarted(const docker::Client& docker) {
  const std::string unstarted = docker::Where(
      {{"label", absl::StrCat(swarm_api::kRoleLabel, "=", kRole)}, {"status", "created"}});
  const Json all = docker.Get("/containers/json" + unstarted).value_or(Json());
  for (const Json& container : http::Items(all)) {
    if (absl::Now() - absl::FromUnixSeconds(http::Number(container, {"Created"})) > kLongestStart)
      docker.Remove("/containers/" + Text(container, {"Id"})).IgnoreError();
  }
}

absl::StatusOr<std::unique_ptr<http::Stream>> Start(const docker::Client& docker,
                                                    const Json& container) {
  absl::StatusOr<Json> created = docker.Post("/containers/create", container);
  if (absl::IsNotFound(created.status())) {
    const tar::Tree nothing = [](const tar::Visitor&) { return absl::OkStatus(); };
    RETURN_IF_ERROR(
        docker::ImportImage(docker, kImage, nothing, {{swarm_api::kRoleLabel, kRole}}, ""));
    created = docker.Post("/containers/create", container);
  }
  RETURN_IF_ERROR(base::Within("cannot create a container to ask it", created.status()));
  const std::string id = Text(*created, {"Id"});
  absl::StatusOr<std::unique_ptr<http::Stream>> stream = docker.Attach(id);
  const absl::Status started =
      stream.ok() ? docker.Post("/containers/" + id + "/start").status() : stream.status();
  if (started.ok()) return stream;
  docker.Remove("/containers/" + id + "?force=1").IgnoreError();
  return base::Within("cannot start a container to ask it", started);
}

}  // namespace

absl::StatusOr<Folders> DockerFolders(const docker::Client& docker) {
  ASSIGN_OR_RETURN(const Json info, docker.Get("/info"));
  ASSIGN_OR_RETURN(const Json plugins, docker.Get("/plugins"));
  const std::string program = absl::StrCat("/", wrap::kShimFolder, "/", wrap::kProgramFile);
  Folders folders;
  for (const Json& plugin : http::Items(plugins)) {
    if (std::ranges::count(http::Texts(plugin, {"Config", "Entrypoint"}), program) == 0) continue;
    const std::string home = Text(info, {"DockerRootDir"}) + "/plugins/" + Text(plugin, {"Id"});
    const std::string state_dir = home + core::kPropagated + core::kStateFolder;
    // A plugin's ID is its host's own.
    if (admin::IsStateDir(state_dir)) {
      folders.push_back(LocalFolder(state_dir));
      continue;
    }
    const std::string name = Text(plugin, {"Name"});
    const Json container = ContainerFor(name, absl::StrCat(home, "/rootfs", program), state_dir);
    folders.push_back(RemoteFolder(name, Text(info, {"Name"}),
                                   [docker, container] { return Start(docker, container); }));
  }
  if (std::ranges::any_of(folders, &Folder::remote)) RemoveUnstarted(docker);
  return folders;
}

}  // namespace shim::reach
