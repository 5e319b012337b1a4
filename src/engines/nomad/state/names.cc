#include "engines/nomad/state/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

namespace shim::nomad {
namespace {

// Three keys have to fit into a path of 128 characters.
constexpr size_t kLongestKey = 36;
constexpr size_t kHashLength = 16;

constexpr char kSentinelPrefix[] = "csi-shim-wake-";
constexpr char kRehearsalPrefix[] = "csi-shim-rehearsal-";

bool IsAwkward(char c) { return !absl::ascii_isalnum(c) && c != '-'; }

// FNV-1a, because every version of the shim must arrive at the same name.
uint64_t StableHash(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

}  // namespace

std::optional<TargetPath> ParseTargetPath(const std::string& path) {
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  if (parts.size() < 5 || parts.end()[-4] != kLayout.publishes) return std::nullopt;
  return TargetPath{absl::StrJoin(parts.begin(), parts.end() - 4, "/"), parts.end()[-3],
                    parts.end()[-2], parts.back()};
}

std::string Key(const std::string& text) {
  if (!text.empty() && text.size() <= kLongestKey && std::ranges::none_of(text, IsAwkward)) {
    return text;
  }
  std::string start = text.substr(0, kLongestKey - kHashLength - 1);
  std::replace_if(start.begin(), start.end(), IsAwkward, '-');
  return absl::StrCat(start, "_", absl::Hex(StableHash(text), absl::kZeroPad16));
}

VolumeName SentinelName(const std::string& plugin) {
  return {kHomeNamespace, kSentinelPrefix + Key(plugin)};
}

VolumeName RehearsalName(const VolumeName& volume) {
  return {volume.space, kRehearsalPrefix + Key(volume.id)};
}

bool IsOwn(const VolumeName& name) {
  return name.id.starts_with(kSentinelPrefix) || name.id.starts_with(kRehearsalPrefix);
}

}  // namespace shim::nomad
