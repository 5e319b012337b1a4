#include "commands/verify/volume_options.h"

#include <absl/random/random.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "proxy/config/profile.h"
#include "proxy/config/settings.h"

namespace shim::verify {

std::string NewVolumeName() {
  return absl::StrFormat("csi-shim-verify-%08x", absl::Uniform<uint32_t>(absl::BitGen()));
}

std::vector<std::string> Isolate(VolumeOptions& options, std::vector<std::string> place_options) {
  // From afar, nothing tells which profile the plugin has.
  for (const std::string& profile : config::ProfileNames()) {
    const auto settings = config::Load({.flags = {{"profile", profile}}});
    if (!settings.ok()) continue;
    for (const std::string& key : settings->policy.place_options) place_options.push_back(key);
  }
  std::vector<std::string> warnings;
  for (const char* key :
       {"csi-shim.import", "csi-shim.from-snapshot", "csi-shim.from-volume", "csi-shim.keep"}) {
    if (options.parameters.erase(key) > 0)
      warnings.push_back(
          absl::StrCat(key, " is left out, as the scratch volume is new and is deleted"));
  }
  for (auto& parameter : options.parameters) {
    const std::string& key = parameter.first;
    const auto same = [&key](const std::string& one) { return absl::EqualsIgnoreCase(one, key); };
    if (std::ranges::none_of(place_options, same)) continue;
    // Not below the user's folder, because some plugins delete a volume's parents too.
    warnings.push_back(absl::StrCat(key, " is set to ", options.name, ", so that ",
                                    parameter.second, " is not touched"));
    parameter.second = options.name;
    options.places.push_back(key);
  }
  return warnings;
}

VolumeOptions CopyOf(VolumeOptions source, const std::string& kind) {
  // It differs early, because some plugins cut a name short.
  source.name =
      absl::StrCat("csi-shim-copy-", source.name.substr(source.name.rfind('-') + 1), "-", kind);
  for (const std::string& key : source.places) source.parameters[key] = source.name;
  source.bytes = 0;
  return source;
}

}  // namespace shim::verify
