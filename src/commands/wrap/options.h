#pragma once

#include <optional>
#include <string>
#include <vector>

namespace shim::wrap {

// What the user asks of the wrapped plugin.
struct Options {
  std::string profile;
  std::string config_file;
  std::vector<std::string> mounts;
  std::vector<std::string> settings;
  std::optional<bool> docker_socket;
  std::vector<std::string> words;  // After "--".

  bool operator==(const Options&) const = default;
};

}  // namespace shim::wrap
