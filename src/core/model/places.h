// Names by which shims and their commands find each other.
#pragma once

namespace shim::core {

// The state folder, within one that the engine keeps for the plugin.
inline constexpr char kStateFolder[] = "/.csi-shim";
// That one under Docker, within each installed plugin's folder.
inline constexpr char kPropagated[] = "/propagated-mount";

// Of the keys that shims leave for each other in contexts, and that no plugin is shown. It is not
// "csi-shim.", because an older shim refuses such keys if it does not know them.
inline constexpr char kOwnKeyPrefix[] = "csi-shim/";
// In a volume's context: where it lies, which Swarm does not tell a node.
inline constexpr char kTopologyKey[] = "csi-shim/topology";
// In a volume's context: it is for one node or one writer, and the leader's shim says which.
inline constexpr char kExclusiveKey[] = "csi-shim/exclusive";
// In a volume's context: its disk outlives its record.
inline constexpr char kKeepKey[] = "csi-shim/keep";
// In the publish context of an exclusive volume: the leader's shim has let that node have it.
inline constexpr char kAdmittedKey[] = "csi-shim/admitted";
// In a publish context: it tells one attach of a volume to a node from the next.
inline constexpr char kAttachKey[] = "csi-shim/attach";
// In a publish context: the leader's shim has answered the attach without making it.
inline constexpr char kDeclinedKey[] = "csi-shim/declined";

}  // namespace shim::core
