#include "core/model/topology.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::core {
namespace {

std::string WithoutSeparators(const std::string& text) {
  return absl::StrReplaceAll(text, {{" ", "_"}, {",", "_"}, {"=", "_"}});
}

// In CSI, the case of a key does not count.
Segments Normalized(const Segments& segments) {
  Segments normal;
  for (const auto& [key, value] : segments)
    normal[absl::AsciiStrToLower(WithoutSeparators(key))] = WithoutSeparators(value);
  return normal;
}

}  // namespace

bool Allows(const Topology& volume, const Segments& node) {
  if (volume.empty() || node.empty()) return true;
  const Segments here = Normalized(node);
  return std::ranges::any_of(volume, [&here](const Segments& place) {
    return std::ranges::includes(here, Normalized(place));
  });
}

std::string TopologyText(const Topology& topology) {
  std::vector<std::string> places;
  for (const Segments& place : topology) {
    if (place.empty()) return "";  // It matches every node.
    places.push_back(absl::StrJoin(Normalized(place), ",", absl::PairFormatter("=")));
  }
  return absl::StrJoin(places, " or ");
}

Topology ParseTopology(const std::string& text) {
  Topology topology;
  for (const absl::string_view place : absl::StrSplit(text, " or ", absl::SkipEmpty())) {
    Segments& segments = topology.emplace_back();
    for (const absl::string_view segment : absl::StrSplit(place, ',')) {
      const std::pair<std::string, std::string> pair = absl::StrSplit(segment, '=');
      segments.insert(pair);
    }
  }
  return topology;
}

}  // namespace shim::core
