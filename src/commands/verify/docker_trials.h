#pragma once

#include "commands/verify/scratch_volume.h"

// What the scratch volumes of a swarm and of a host without one have in common.
namespace shim::verify {

// The task runs as root, since the volume's root folder may be anyone's.
inline constexpr std::array kTaskCapabilities = {"CAP_DAC_OVERRIDE", "CAP_CHOWN", "CAP_FOWNER"};

// For this program, in the shim's own image.
std::vector<std::string> ArgumentsFor(const Task& task);

using MakeVolume = std::function<std::unique_ptr<ScratchVolume>(const VolumeOptions&)>;

// Usage, resizing and snapshots, through the operator's commands.
absl::StatusOr<std::unique_ptr<Trials>> DockerTrials(const VolumeOptions& options,
                                                     const std::string& engine_id, MakeVolume make);

}  // namespace shim::verify
