#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <optional>
#include <string>

namespace shim::core {

// How full a mounted volume is, by the plugin's word.
struct Usage {
  struct Amount {
    int64_t used = 0;
    int64_t total = 0;

    bool operator==(const Amount&) const = default;
  };

  std::optional<Amount> bytes;
  std::optional<Amount> inodes;
  std::string unknown;  // Why there are no bytes.
  absl::Time measured;

  bool operator==(const Usage&) const = default;
};

struct VolumeStats {
  Usage usage;
  std::optional<std::string> abnormal;  // The plugin's words, if it finds something wrong.
};

}  // namespace shim::core
