#pragma once

#include <string>

namespace shim::sample {

inline constexpr const char* kPluginName = "sample.csi-shim";
inline constexpr const char* kZoneKey = "zone";

struct Options {
  std::string root;
  std::string node_id;
  std::string faults;  // Rules, as in faults.h.
  std::string secret;  // "KEY=VALUE", demanded of every call that can carry secrets.
  std::string
      zone;  // Of this node. A volume lies in the zone that is asked for, or else in this one.
  std::string serve_disks;  // The address at which it is the disk server.
  std::string disk_server;  // The address of the one that has its volumes.

  bool lax = false;           // Notes a call that is out of order, and carries it out all the same.
  bool make_staging = false;  // Creates the staging folder, which is the engine's job.
  bool device_names = false;  // Picks a device name before an attach, and takes it after.
  bool not_idempotent = false;
  bool short_names = false;
  bool local_disk =
      false;  // Like a plugin over the node's disk, it mounts an empty folder for an unknown ID.
  bool offline_expand = false;
  bool ignore_source = false;
  bool reformat = false;
  bool copy_drops_owners = false;
  bool copy_in_place = false;
  bool grown_stage_fails = false;
  bool basic = false;
  bool no_attach = false;
  bool no_stage = false;
  bool no_mounts = false;
  bool no_controller = false;
  bool no_node = false;
  bool no_log = false;
};

}  // namespace shim::sample
