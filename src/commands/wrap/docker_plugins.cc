#include "commands/wrap/docker_plugins.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <filesystem>

#include "commands/wrap/plugin_config.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/os/file.h"
#include "lib/rpc/socket.h"

namespace shim::wrap {
namespace {

constexpr absl::Duration kPluginTimeout = absl::Minutes(5);

std::string PluginTarget(const std::string& name) { return "/plugins/" + http::Escape(name); }

// Docker keeps the start of a create that was cut short, and appends the next one of that name to
// it. That plugin runs, but its layer is garbled, and so is what a push sends.
void DiscardCutUpload(const docker::Client& docker, const std::string& name) {
  const absl::StatusOr<Host> host = FindHost(docker);
  if (!host.ok()) return;
  const std::string uploads = host->plugins + "/storage/ingest/";
  for (const std::string& upload : os::List(uploads)) {
    const std::string folder = uploads + upload;
    std::error_code ignored;
    if (os::ReadFile(folder + "/ref", 1024).value_or("") != FullName(name)) continue;
    std::filesystem::remove_all(folder, ignored);
  }
}

}  // namespace

std::string FullName(std::string name) {
  for (const std::string_view prefix : {"docker.io/", "library/"}) {
    if (name.starts_with(prefix)) name.erase(0, prefix.size());
  }
  const bool tagged = name.find(':', name.rfind('/') + 1) != std::string::npos;
  return tagged ? name : name + ":latest";
}

absl::StatusOr<http::Json> FindPlugin(const docker::Client& docker, const std::string& name) {
  constexpr size_t kShortIdSize = 12;
  http::Json found;
  const auto look = [&](const http::Json& plugin) {
    if (http::Text(plugin, {"Name"}) == FullName(name) ||
        (name.size() >= kShortIdSize && http::Text(plugin, {"Id"}).starts_with(name))) {
      found = plugin;
    }
  };
  RETURN_IF_ERROR(docker.List("/plugins", "", look).status());
  return found;
}

absl::StatusOr<std::string> InstalledName(const docker::Client& docker, const std::string& given) {
  ASSIGN_OR_RETURN(const http::Json plugin, FindPlugin(docker, given));
  return plugin.is_null() ? FullName(given) : http::Text(plugin, {"Name"});
}

absl::Status CreatePlugin(const docker::Client& docker, const std::string& name,
                          const std::function<absl::Status(const tar::Sink&)>& archive) {
  DiscardCutUpload(docker, name);
  const http::Request request{.method = "POST",
                              .target = "/plugins/create" + http::Query({{"name", name}}),
                              .headers = {{"Content-Type", "application/x-tar"}},
                              .timeout = absl::Hours(1),
                              .upload = archive};
  return base::Within("cannot create " + name, docker.Send(request).status());
}

absl::Status PullPlugin(const docker::Client& docker, const std::string& name,
                        const std::string& remote) {
  const std::string query = http::Query({{"remote", remote}});
  const absl::StatusOr<http::Json> privileges = docker.Get("/plugins/privileges" + query);
  RETURN_IF_ERROR(base::Within("cannot upgrade " + name, privileges.status()));
  return base::Within("cannot upgrade " + name,
                      docker.Transfer({.method = "POST",
                                       .target = PluginTarget(name) + "/upgrade" + query,
                                       .headers = {{"Content-Type", "application/json"}},
                                       .body = http::Dump(*privileges),
                                       .timeout = absl::Hours(1)}));
}

absl::Status SetPlugin(const docker::Client& docker, const std::string& name,
                       const std::vector<std::string>& assignments) {
  return base::Within("cannot give " + name + " its settings",
                      docker.Post(PluginTarget(name) + "/set", assignments).status());
}

absl::Status EnablePlugin(const docker::Client& docker, const std::string& name) {
  absl::Status status =
      docker.Post(PluginTarget(name) + "/enable?timeout=30", {}, kPluginTimeout).status();
  if (absl::StrContains(status.message(), "unable to apply caps")) {
    status = {status.code(),
              base::Why(status) +
                  "; if this host cannot grant CAP_SYS_RESOURCE, give a --config file whose "
                  "[plugin] table has omit = [\"CAP_SYS_RESOURCE\"]"};
  }
  return base::Within("cannot enable " + name, status);
}

// Without force, Docker refuses this and the next while it knows a named volume, even an unused
// one.
absl::Status DisablePlugin(const docker::Client& docker, const std::string& name) {
  return base::Within(
      "cannot disable " + name,
      docker.Post(PluginTarget(name) + "/disable?force=1", {}, kPluginTimeout).status());
}

absl::Status RemovePlugin(const docker::Client& docker, const std::string& name) {
  return base::Within("cannot remove " + name,
                      docker.Delete(PluginTarget(name) + "?force=1", kPluginTimeout));
}

absl::StatusOr<Host> FindHost(const docker::Client& docker) {
  ASSIGN_OR_RETURN(const http::Json info, docker.Get("/info"));
  const std::string root = http::Text(info, {"DockerRootDir"});
  // A rootless or nested engine has its folder in a mount namespace of its own.
  const std::string& socket = docker.endpoint().socket_path;
  const std::string listener =
      absl::StrCat(socket.empty() ? 0 : rpc::ListenerOf(socket).value_or(0));
  for (const std::string& process : {std::string("self"), listener}) {
    const std::string top = process == "self" ? "" : "/proc/" + process + "/root";
    const std::string folder = top + root;
    const absl::StatusOr<std::string> id = os::ReadFile(folder + "/engine-id", 1024);
    if (!id.ok() || absl::StripAsciiWhitespace(*id) != http::Text(info, {"ID"})) continue;
    return Host{.root = top,
                .plugins = folder + "/plugins",
                .plugins_inside = root + "/plugins",
                .sockets = top + kSocketFolder,
                .process = process,
                .name = http::Text(info, {"Name"}),
                .node_id = http::Text(info, {"Swarm", "NodeID"}),
                .in_swarm = http::Text(info, {"Swarm", "LocalNodeState"}) != "inactive",
                .manager = http::Flag(info, {"Swarm", "ControlAvailable"}),
                .autolock = http::Flag(
                    info, {"Swarm", "Cluster", "Spec", "EncryptionConfig", "AutoLockManagers"})};
  }
  return absl::FailedPreconditionError("cannot read the installed plugins in " + root +
                                       ": run this as root on " + http::Text(info, {"Name"}));
}

bool Leads(const docker::Client& docker, const Host& host) {
  return host.manager &&
         http::Flag(docker.Get("/nodes/" + http::Escape(host.node_id)).value_or(http::Json()),
                    {"ManagerStatus", "Leader"});
}

}  // namespace shim::wrap
