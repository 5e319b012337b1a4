#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace shim::verify {

struct VolumeOptions {
  std::string name;
  std::string driver;  // As the engine names it.
  std::map<std::string, std::string> parameters;
  int64_t bytes = 0;
  std::vector<std::string> places;  // The parameters that choose its folder. Each holds its name.
};

std::string NewVolumeName();

// Takes out of the user's parameters whatever would lead to existing data, or leave a disk behind,
// and returns a warning for each. `place_options` adds to those of the built-in profiles.
std::vector<std::string> Isolate(VolumeOptions& options, std::vector<std::string> place_options);

// For a restore or a clone, in a place of its own. `kind` becomes part of its name.
VolumeOptions CopyOf(VolumeOptions source, const std::string& kind);

}  // namespace shim::verify
