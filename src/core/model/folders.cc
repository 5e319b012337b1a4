#include "core/model/folders.h"

#include <absl/strings/match.h>

#include <filesystem>

namespace shim::core {

std::string FolderOf(const std::string& name, const Context& options, const std::string& option) {
  for (const auto& [key, value] : options) {
    if (absl::EqualsIgnoreCase(key, option) && !value.empty()) return value;
  }
  return name;
}

bool FoldersOverlap(const std::string& one, const std::string& other) {
  const auto plain = [](const std::string& folder) {
    return std::filesystem::path("/" + folder + "/").lexically_normal().string();
  };
  return absl::StartsWithIgnoreCase(plain(one), plain(other)) ||
         absl::StartsWithIgnoreCase(plain(other), plain(one));
}

}  // namespace shim::core
