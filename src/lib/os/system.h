#pragma once

#include <map>
#include <string>

namespace shim::os {

std::map<std::string, std::string> Environment();

// Differs after each start of the machine. Empty where /proc is not mounted.
std::string BootId();

std::string HostName();

}  // namespace shim::os
