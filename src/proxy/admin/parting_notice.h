#pragma once

#include <absl/status/status.h>

#include "core/model/notice.h"

// What a shim leaves in its state folder, in case it is killed before it can be asked.
namespace shim::admin {

// Without a notice, it removes the last.
absl::Status LeavePartingNotice(const std::string& state_dir,
                                const std::optional<core::Notice>& notice);
// Nothing if there is none, or one in another format.
std::optional<core::Notice> ReadPartingNotice(const std::string& state_dir);

}  // namespace shim::admin
