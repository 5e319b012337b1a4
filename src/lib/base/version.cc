#include "lib/base/version.h"

#include <charconv>

namespace shim::base {

std::optional<Version> ParseVersion(const std::string& text) {
  Version version = {};
  const char* at = text.data() + (text.starts_with('v') ? 1 : 0);
  const char* const end = text.data() + text.size();
  size_t parts = 0;
  for (int& part : version) {
    const auto [next, error] = std::from_chars(at, end, part);
    if (error != std::errc()) break;
    ++parts;
    if (next == end || *next != '.') break;
    at = next + 1;
  }
  return parts >= 2 ? std::optional(version) : std::nullopt;
}

}  // namespace shim::base
