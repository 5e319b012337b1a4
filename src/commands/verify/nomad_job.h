#pragma once

#include "commands/verify/scratch_volume.h"
#include "lib/http/json.h"

// The batch job that writes or reads the files, and what Nomad's JSON says of its fate.
namespace shim::verify {

inline constexpr char kAccessMode[] = "single-node-writer";
inline constexpr char kAttachmentMode[] = "file-system";

// `node` is an entry of Nomad's list of nodes.
http::Json JobSpec(const std::string& id, const Task& work, const std::string& volume,
                   const std::string& image, const http::Json& node);

// What its task has said by its exit status, if anything.
std::optional<Finding> FindingIn(const http::Json& allocation);

// The event that made an allocation fail, or else its latest.
std::string AllocationWords(const http::Json& allocation);

// Why an evaluation could not place the job. Empty if it could, or has not tried yet.
std::string PlacementFailure(const http::Json& evaluation);

}  // namespace shim::verify
