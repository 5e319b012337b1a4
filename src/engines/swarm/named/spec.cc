#include "engines/swarm/named/spec.h"

#include <absl/strings/ascii.h>

#include "core/model/driver_call.h"
#include "lib/base/status.h"
#include "proxy/config/values.h"

namespace shim::swarm {
namespace {

absl::Status Expected(const std::string& key, const char* what, const std::string& value) {
  return absl::InvalidArgumentError(
      absl::StrCat(key, " must be ", what, ", not \"", value.substr(0, 40), "\""));
}

bool IsWhole(const core::Segments& place) {
  return std::ranges::none_of(
      place, [](const auto& segment) { return segment.first.empty() || segment.second.empty(); });
}

absl::Status Read(const std::string& key, const std::string& given, VolumeSpec& spec) {
  const std::string value(absl::StripAsciiWhitespace(given));
  const std::string word = absl::AsciiStrToLower(value);
  if (key == core::kSizeOption) {
    const absl::StatusOr<int64_t> size = config::ParseSize(value);
    if (!size.ok()) return Expected(key, "a size such as 20G", value);
    spec.size = *size;
  } else if (key == core::kSharingOption) {
    const std::optional<Sharing> sharing = SharingCalled(word);
    if (!sharing) return Expected(key, "onewriter, none, readonly or all", value);
    spec.sharing = *sharing;
  } else if (key == core::kScopeOption) {
    if (word != "single" && word != "multi") return Expected(key, "single or multi", value);
    spec.single_node = word == "single";
  } else if (key == core::kTopologyOption) {
    spec.topology = core::ParseTopology(value);
    if (spec.topology.empty() || !std::ranges::all_of(spec.topology, IsWhole))
      return Expected(key, "a place such as zone=a,rack=7", value);
  } else if (key.starts_with(core::kSecretOption)) {
    const std::string plugins_key = key.substr(std::strlen(core::kSecretOption));
    if (plugins_key.empty() || value.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat("a secret is given as ", core::kSecretOption, "KEY=NAME-OF-A-SWARM-SECRET"));
    }
    spec.secrets[plugins_key] = value;
  } else {
    spec.parameters[key] = given;
  }
  return absl::OkStatus();
}

}  // namespace

core::Request VolumeSpec::RequestFor(const std::string& name) const {
  return {.method = core::Method::kCreate,
          .name = name,
          .access = Volume{.single_node = single_node, .sharing = sharing}.access(),
          .capacity = size,
          .parameters = parameters,
          .topology = topology};
}

absl::StatusOr<VolumeSpec> ParseSpec(const core::Context& options) {
  VolumeSpec spec;
  for (const auto& [key, value] : options) RETURN_IF_ERROR(Read(key, value, spec));
  // Whoever lets all tasks in means those on other nodes too.
  if (!options.contains(core::kScopeOption))
    spec.single_node = spec.sharing != Sharing::kAll && spec.sharing != Sharing::kReadOnly;
  return spec;
}

std::vector<std::string> Differences(const core::Context& options, const Volume& volume,
                                     int64_t size) {
  std::vector<std::string> keys;
  for (const auto& [key, value] : options) {
    VolumeSpec one = {.sharing = volume.sharing, .single_node = volume.single_node};
    const auto own = volume.options.find(key);
    const bool differs =
        !Read(key, value, one).ok() || one.sharing != volume.sharing ||
        one.single_node != volume.single_node || (size > 0 && one.size > size) ||
        (!one.secrets.empty() && !volume.secrets.contains(one.secrets.begin()->first)) ||
        (!one.parameters.empty() && (own == volume.options.end() || own->second != value));
    if (differs) keys.push_back(key);
  }
  return keys;
}

}  // namespace shim::swarm
