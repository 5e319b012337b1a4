#pragma once

#include "core/services.h"
#include "engines/nomad/api/client.h"
#include "engines/nomad/state/deployment.h"
#include "lib/loop/loop.h"
#include "proxy/config/settings.h"

// The shim as a Nomad task.
namespace shim::nomad_api {

bool IsTask(const Environment& environment);

// Nomad mounts the host's folder csi/TYPE/ID at the task's stage_publish_base_dir, for every
// allocation of that plugin. The mount table therefore tells all three.
struct PluginFolder {
  std::string path;
  std::string plugin;
  nomad::Deployment::Role role = nomad::Deployment::Role::kUnknown;
};
std::optional<PluginFolder> FindPluginFolder(const core::MountTable& mounts);

// A folder that outlives the allocation. Empty if the surroundings name none.
std::string StateDir(Environment environment, const core::MountTable& mounts);

core::EngineFactory Factory(const config::Settings& settings, loop::Loop& loop,
                            KnownSecrets secrets);

}  // namespace shim::nomad_api
