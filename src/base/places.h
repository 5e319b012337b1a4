// Names by which the shim and its commands find each other.
#pragma once

namespace shim::base {

// The state folder, within one that the engine keeps for the plugin.
inline constexpr char kStateFolder[] = "/.csi-shim";
// That one under Docker, within each installed plugin's folder.
inline constexpr char kPropagated[] = "/propagated-mount";

}  // namespace shim::base
