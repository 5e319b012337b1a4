#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace shim::config {

// Unset means "not known". Set but empty is the operator's word that there are none.
struct VolumeSecrets {
  std::optional<std::map<std::string, std::string>> secrets;
  std::optional<std::vector<std::string>> mount_flags;
};

// The operator's secrets file.
struct Secrets {
  VolumeSecrets all;
  std::map<std::string, VolumeSecrets> volumes;  // By CSI ID, or by name in the engine.

  // For the volume that goes by these names. Secrets and mount flags each come whole from the
  // first name that has them, or else from `all`.
  VolumeSecrets For(const std::vector<std::string>& names) const;
};

// Errors give the file and the line, and never a value.
absl::StatusOr<Secrets> ReadSecrets(const std::string& path);
absl::StatusOr<Secrets> ParseSecrets(const std::string& bytes, const std::string& file_name);

}  // namespace shim::config
