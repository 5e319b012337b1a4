#pragma once

#include <string>

namespace shim::base {

// One line on standard error, which the engine keeps with the plugin's own. Safe on any thread.
void Log(const std::string& text);

}  // namespace shim::base
