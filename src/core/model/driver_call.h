#pragma once

#include <string>
#include <vector>

#include "core/model/method.h"

namespace shim::core {

// The options that say what a cluster volume has flags for.
inline constexpr char kSizeOption[] = "csi-shim.size";
inline constexpr char kSharingOption[] = "csi-shim.sharing";
inline constexpr char kScopeOption[] = "csi-shim.scope";
inline constexpr char kTopologyOption[] = "csi-shim.topology";
inline constexpr char kSecretOption[] = "csi-shim.secret.";  // The plugin's key follows.

// A call of Docker's volume driver API, which comes to the same socket as CSI's.
struct DriverCall {
  enum class Kind { kCreate, kRemove, kMount, kUnmount, kPath, kGet, kList };

  Kind kind = Kind::kGet;
  std::string name;
  std::string mount_id;  // Pairs a mount with its unmount. It does not tell which container asks.
  Context options;       // Of a create.
};

struct DriverReply {
  std::string path;                // As the plugin sees it. Empty if the volume is not mounted.
  std::vector<std::string> names;  // Of a list.
};

}  // namespace shim::core
