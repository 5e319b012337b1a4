#pragma once

#include "commands/inspect/terminal.h"
#include "commands/verify/scratch_volume.h"
#include "proxy/admin/messages.h"

namespace shim::verify {

struct Request {
  absl::Duration timeout;
  std::function<bool()> interrupted;
  std::vector<std::string> warnings;  // To begin with.
  bool has_profile = false;           // So it is known which options choose a folder.
  absl::Duration plugin_age = absl::InfiniteDuration();  // Since it last started.
};

// Takes a scratch volume through its life on every node, and then removes what is left of it. Each
// step is printed on `progress`, if that is not null.
api::Verified Verify(ScratchVolume& volume, const Request& request,
                     const inspect::Terminal* progress);

}  // namespace shim::verify
