#pragma once

#include "commands/verify/scratch_volume.h"

// What the scratch volumes of a swarm and of a host without one have in common.
namespace shim::verify {

// It runs this program in the shim's own image, and has the volume's name.
tasks::Spec SpecFor(const Task& task, const VolumeOptions& volume, const Node& node);
absl::StatusOr<std::optional<Finding>> FindingOfTask(const tasks::Tasks& engine,
                                                     const VolumeOptions& volume, bool holds);

using MakeVolume = std::function<std::unique_ptr<ScratchVolume>(const VolumeOptions&)>;

// Usage, resizing and snapshots, through the operator's commands.
absl::StatusOr<std::unique_ptr<Trials>> DockerTrials(const VolumeOptions& options,
                                                     const std::string& engine_id, MakeVolume make);

}  // namespace shim::verify
