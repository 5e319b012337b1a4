#pragma once

#include <absl/status/status.h>

#include <string>

namespace shim::os {

// A remount changes only this namespace's copy of a mount. So this puts a read-only clone in the
// mount's place, which propagates as it is.
absl::Status MakeReadOnly(const std::string& path);

}  // namespace shim::os
