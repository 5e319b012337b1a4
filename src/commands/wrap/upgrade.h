#pragma once

#include "commands/wrap/plugin.h"

// `docker plugin upgrade` keeps a plugin's ID, and so the socket that Swarm has connected to. But
// it pulls only from a registry, and keeps the old plugin's variables, arguments and devices.
namespace shim::wrap {

// Why an upgrade cannot turn a plugin with the config `from` into one with `to`. Empty if it can.
std::string UpgradeObstacle(const Json& from, const Json& to);

// Gives the disabled `plugin`, as Docker describes it, the config.json and rootfs/ of `files`. Its
// variables get their new defaults, and then the `assignments` are made.
absl::Status UpgradePlugin(const docker::Client& docker, const Host& host, const Json& plugin,
                           const tar::Tree& files, const std::vector<std::string>& assignments);

// Docker deletes the layers that upgrades have left only when a plugin is removed.
absl::Status PruneLayers(const docker::Client& docker);

}  // namespace shim::wrap
