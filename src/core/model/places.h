// Names by which shims and their commands find each other.
#pragma once

namespace shim::core {

// The state folder, within one that the engine keeps for the plugin.
inline constexpr char kStateFolder[] = "/.csi-shim";
// That one under Docker, within each installed plugin's folder.
inline constexpr char kPropagated[] = "/propagated-mount";

// Of the keys that shims leave for each other in contexts, and that no plugin is shown.
inline constexpr char kOwnKeyPrefix[] = "csi-shim/";
// In a volume's context: where it lies, which Swarm does not tell a node.
inline constexpr char kTopologyKey[] = "csi-shim/topology";
// In a volume's context: its disk outlives its record.
inline constexpr char kKeepKey[] = "csi-shim/keep";
// In a publish context: the grant by which the leader's shim lets that node mount the volume.
inline constexpr char kGrantKey[] = "csi-shim/admitted";
// In a publish context: the leader's shim has answered the attach without making it.
inline constexpr char kDeclinedKey[] = "csi-shim/declined";

}  // namespace shim::core
