#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <string>
#include <vector>

#include "core/model/request.h"
#include "proxy/config/settings.h"

// The "csi-shim." keys of a volume. A create's parameters are not shown to the nodes, so the keys
// travel there in the volume's context.
namespace shim::csi {

inline constexpr size_t kMaxOptionBytes = 4096;

// For the volume's root folder. What is unset stays as it is.
struct RootAccess {
  std::optional<uint32_t> user;
  std::optional<uint32_t> group;
  std::optional<uint32_t> mode;

  bool empty() const { return !user && !group && !mode; }
};

struct Options {
  std::string fs_type;
  std::vector<std::string> mount_flags;
  RootAccess root;
  core::Provision provision;
};

// Moves the shim's keys from `map` to `keys`.
void TakeOptionKeys(core::Context& map, core::Context& keys);

// Removes the keys that concern only the create, and that an older shim on a node would refuse.
void DropProvisionKeys(core::Context& keys);

// An error names the key. It never quotes mount flags.
absl::StatusOr<Options> ParseOptions(const core::Context& keys);
absl::StatusOr<Options> ParseOptions(const config::VolumeDefaults& defaults);

}  // namespace shim::csi
