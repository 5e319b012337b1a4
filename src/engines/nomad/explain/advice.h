#pragma once

#include "engines/nomad/explain/waiters.h"

// Findings and commands that several reports share.
namespace shim::nomad {

std::string StopJob(const JobName& job);
std::string JobStatus(const JobName& job);
std::string Reschedule(const JobName& job);

// Nothing unless the mount is on a ready node where no allocation has the volume any more.
std::optional<core::Notice> LeftMounted(const Membership& members, const VolumeState& state,
                                        const Mount& mount);

core::Notice NotHealthy(const std::string& node_name, const FailedPlugin& plugin);

}  // namespace shim::nomad
