#pragma once

#include "commands/copy/channel.h"

// The two ends of a copy.
namespace shim::copy {

// Takes one of the lines of protocol.h.
using Say = std::function<void(const std::string&)>;

// It fails if the folder has changed meanwhile, and the other end then never calls the copy whole.
absl::Status Send(const std::string& folder, Channel& channel, const Say& say);

// Removes what an earlier try has written. ALREADY_EXISTS if there was none, and it has data.
absl::Status PrepareTarget(const std::string& folder);
// Into a folder that is prepared. Nothing shows at its top until all has been read back.
absl::Status Receive(const std::string& folder, Channel& channel, const Say& say);

}  // namespace shim::copy
