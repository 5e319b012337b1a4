#pragma once

#include <array>
#include <optional>
#include <string>

namespace shim::base {

// Major, minor and patch.
using Version = std::array<int, 3>;

// Reads an engine's version, such as "28.5.2+dfsg1", "v1.6.3-ent" or "23.0".
std::optional<Version> ParseVersion(const std::string& text);

}  // namespace shim::base
