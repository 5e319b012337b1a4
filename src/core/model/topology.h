#pragma once

#include <map>
#include <string>
#include <vector>

namespace shim::core {

// Where a node is, such as {"zone": "a", "rack": "7"}.
using Segments = std::map<std::string, std::string>;
// The places from which a volume can be reached. Any one of them will do.
using Topology = std::vector<Segments>;

// A volume or a node without a topology rules nothing out.
bool Allows(const Topology& volume, const Segments& node);

// "rack=7,zone=a or zone=b", for people and for storing. CSI allows none of the separators in a key
// or a value, so they become underscores, which Allows takes for the same.
std::string TopologyText(const Topology& topology);
Topology ParseTopology(const std::string& text);

}  // namespace shim::core
