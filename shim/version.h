#pragma once

#include <string>

namespace shim {

// "0.1.0 (commit 1a2b3c4d5e6f)". cmake/version.cmake writes the definition.
std::string Version();

}  // namespace shim
