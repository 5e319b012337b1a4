#pragma once

#include <string>

#include "core/model/mounts.h"
#include "engines/nomad/api.h"

// What the shim calls the things that it keeps in Nomad.
namespace shim::nomad {

// A plugin belongs to no namespace, so all of its shims meet in the one that always exists.
inline constexpr char kHomeNamespace[] = "default";

// The CSI ID of the sentinel. The shim answers for it, so the plugin never hears of it.
inline constexpr char kWakeVolume[] = "csi-shim-wake";

// BASE/staging/[NAMESPACE/]ID/MODE and BASE/per-alloc/ALLOCATION/ID/MODE
inline constexpr core::PathLayout kLayout = {"staging", "per-alloc", 2};

struct TargetPath {
  std::string base;
  std::string allocation;
  std::string volume;  // Nomad's ID, without the namespace.
  std::string mode;
};

// Nothing unless it has the form of a path at which Nomad publishes.
std::optional<TargetPath> ParseTargetPath(const std::string& path);

// Of a staging or target path. Nomad's MODE begins with "ro" or "rw".
inline bool IsReadOnly(const std::string& path) {
  return path.substr(path.rfind('/') + 1).starts_with("ro");
}

// Any text as a short name that is safe in a Variable's path and as a folder's name.
std::string Key(const std::string& text);

VolumeName SentinelName(const std::string& plugin);
VolumeName RehearsalName(const VolumeName& volume);
// Whether it is one of these two.
bool IsOwn(const VolumeName& name);

// Paths of Variables.
struct Paths {
  explicit Paths(const std::string& plugin) : root("csi-shim/" + Key(plugin) + "/") {}

  std::string Acting() const { return root + "acting"; }
  std::string Leases() const { return root + "lease/"; }
  std::string Lease(const std::string& node) const { return Leases() + Key(node); }
  std::string Attachments() const { return root + "attached/"; }
  std::string Attachments(const std::string& volume_id) const {
    return Attachments() + Key(volume_id) + "/";
  }
  std::string Attachment(const std::string& volume_id, const std::string& node) const {
    return Attachments(volume_id) + Key(node);
  }
  std::string Mounts() const { return root + "mounted/"; }
  // `node` is the CSI ID. Where another node with that ID has the path, it is Nomad's ID.
  std::string Mounts(const std::string& node) const { return Mounts() + Key(node) + "/"; }
  std::string Mount(const std::string& volume_id, const std::string& node) const {
    return Mounts(node) + Key(volume_id);
  }
  std::string Failovers() const { return root + "failover/"; }
  std::string Failover(const std::string& name) const { return Failovers() + Key(name); }
  std::string Unfinished() const { return root + "unfinished/"; }
  // Of that ID, in all namespaces.
  std::string Unfinished(const std::string& id) const { return Unfinished() + Key(id) + "/"; }
  std::string Unfinished(const VolumeName& name) const {
    return Unfinished(name.id) + Key(name.space);
  }
  std::string Saved() const { return root + "saved/"; }
  std::string Saved(const VolumeName& name) const { return Saved() + Key(name.ToString()); }

  std::string root;
};

}  // namespace shim::nomad
