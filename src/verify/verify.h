#pragma once

#include "cli/terminal.h"
#include "verify/scratch_volume.h"

namespace shim::verify {

struct Request {
  VolumeOptions volume;
  absl::Duration timeout;
  std::function<bool()> interrupted;
};

// Takes a scratch volume through its life on every node, and then removes what is left of it. Each
// step is printed on `progress`, if that is not null.
api::Verified Verify(const docker::Client& docker, const Request& request,
                     const cli::Terminal* progress);

}  // namespace shim::verify
