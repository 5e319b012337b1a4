#pragma once

#include <absl/status/status.h>

#include <string>

// A symbolic link into a tmpfs of its own, which dangles once that is unmounted. `target` is
// FOLDER/NAME, where FOLDER lies beside `link`. Both functions may be repeated.
namespace shim::os {

// It replaces an empty folder at `link`, and fails for one that holds files or a mount.
absl::Status MakeVolatileLink(const std::string& link, const std::string& target);
// It fails while something is mounted at `target`.
absl::Status RemoveVolatileLink(const std::string& link, const std::string& target);

}  // namespace shim::os
