// Names by which shims and their commands find each other.
#pragma once

namespace shim::base {

// The state folder, within one that the engine keeps for the plugin.
inline constexpr char kStateFolder[] = "/.csi-shim";
// That one under Docker, within each installed plugin's folder.
inline constexpr char kPropagated[] = "/propagated-mount";

// Swarm does not tell a node where a volume lies, so the shim adds that to the volume's context. It
// is no "csi-shim." key, because an older shim refuses those that it does not know.
inline constexpr char kTopologyKey[] = "csi-shim/topology";
// In a publish context: the leader's shim has answered the attach without making it.
inline constexpr char kDeclinedKey[] = "csi-shim/declined";

}  // namespace shim::base
