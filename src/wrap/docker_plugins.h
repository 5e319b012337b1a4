#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "docker/client.h"
#include "tar/tar.h"

// The managed plugins of one Docker engine.
namespace shim::wrap {

// As Docker lists it: "docker.io/library/x" is "x:latest".
std::string FullName(std::string name);

// Docker's description of the plugin with this name, or null. Docker's own look-up would also take
// the name for the start of another plugin's ID.
absl::StatusOr<http::Json> FindPlugin(const docker::Client& docker, const std::string& name);

// `archive` writes a tar of config.json and rootfs/.
absl::Status CreatePlugin(const docker::Client& docker, const std::string& name,
                          const std::function<absl::Status(const tar::Sink&)>& archive);
absl::Status SetPlugin(const docker::Client& docker, const std::string& name,
                       const std::vector<std::string>& assignments);
absl::Status EnablePlugin(const docker::Client& docker, const std::string& name);
absl::Status DisablePlugin(const docker::Client& docker, const std::string& name);
absl::Status RemovePlugin(const docker::Client& docker, const std::string& name);

// The engine's host. The API gives out no plugin's files, so they are read from its disk.
struct Host {
  std::string plugins;         // Docker's folder of plugins, as this process reaches it.
  std::string plugins_inside;  // The same, as dockerd names it.
  std::string process;         // One that sees dockerd's mounts: a pid, or "self".
  std::string name;
  bool in_swarm = false;
  bool manager = false;
  bool autolock = false;
};
absl::StatusOr<Host> FindHost(const docker::Client& docker);

}  // namespace shim::wrap
