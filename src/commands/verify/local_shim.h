#pragma once

#include <map>
#include <string>

#include "commands/inspect/inventory.h"
#include "commands/verify/scratch_volume.h"

// What the shims know. None may answer, since `verify` also tries a bare plugin.
namespace shim::verify {

std::vector<inspect::Plugin> LocalPlugins(inspect::Scope scope = inspect::Scope::kThisHost);

// Of all their plugins.
std::vector<std::string> LocalPlaceOptions();

// Empty if the plugin has no shim that answers.
api::Report ShimReport(const std::string& driver, inspect::Scope scope = inspect::Scope::kThisHost);

// Its part of ScratchVolume::Obstacle. `engine` is for messages, and `csi_id` may be empty.
std::string ShimObstacle(const std::string& engine, const VolumeOptions& volume,
                         const std::string& csi_id, bool lasting);

// The engine whose plugin the operator means: "swarm" or "nomad". In doubt it is Swarm.
std::string EngineOf(const std::string& driver, std::map<std::string, std::string> environment);

}  // namespace shim::verify
