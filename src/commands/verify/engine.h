#pragma once

#include <map>
#include <string>

namespace shim::verify {

// The engine whose plugin the operator means: "swarm" or "nomad". In doubt it is Swarm.
std::string EngineOf(const std::string& driver, std::map<std::string, std::string> environment);

}  // namespace shim::verify
