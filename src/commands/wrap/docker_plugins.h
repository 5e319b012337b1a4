#pragma once

#include <functional>
#include <string>
#include <vector>

#include "lib/docker/client.h"
#include "lib/tar/tar.h"

// The managed plugins of one Docker engine.
namespace shim::wrap {

// As Docker lists it: "docker.io/library/x" is "x:latest".
std::string FullName(std::string name);

// Docker's description of the plugin with this name, or null. Docker's own look-up would also take
// the name for the start of another plugin's ID.
absl::StatusOr<http::Json> FindPlugin(const docker::Client& docker, const std::string& name);

// Its name, where `given` may be its ID.
absl::StatusOr<std::string> InstalledName(const docker::Client& docker, const std::string& given);

// `archive` writes a tar of config.json and rootfs/.
absl::Status CreatePlugin(const docker::Client& docker, const std::string& name,
                          const std::function<absl::Status(const tar::Sink&)>& archive);
// Upgrades a disabled plugin from a registry, and grants it all that it asks for.
absl::Status PullPlugin(const docker::Client& docker, const std::string& name,
                        const std::string& remote);
// Even without assignments, this makes Docker save the layer that an upgrade has left unsaved.
absl::Status SetPlugin(const docker::Client& docker, const std::string& name,
                       const std::vector<std::string>& assignments);
absl::Status EnablePlugin(const docker::Client& docker, const std::string& name);
absl::Status DisablePlugin(const docker::Client& docker, const std::string& name);
absl::Status RemovePlugin(const docker::Client& docker, const std::string& name);

// The engine's host. The API gives out no plugin's files, so they are read from its disk.
struct Host {
  std::string root;            // What this process puts in front of a path of that host's.
  std::string plugins;         // Docker's folder of plugins, as this process reaches it.
  std::string plugins_inside;  // The same, as dockerd names it.
  std::string sockets;         // Has a folder for each plugin that runs. It ends in "/".
  std::string process;         // One that sees dockerd's mounts: a pid, or "self".
  std::string name;
  std::string node_id;  // Swarm's.
  bool in_swarm = false;
  bool manager = false;
  bool autolock = false;
};
absl::StatusOr<Host> FindHost(const docker::Client& docker);
bool Leads(const docker::Client& docker, const Host& host);

}  // namespace shim::wrap
