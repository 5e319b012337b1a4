#pragma once

#include "core/model/request.h"
#include "engines/nomad/api/session.h"
#include "proxy/config/secrets.h"

// The calls that make and remove volumes and snapshots. Nomad answers them only when the plugin
// has.
namespace shim::disks {

// For such calls. Nomad goes on with one whose caller has left, and its outcome would be unknown.
nomad_api::Access Patient(nomad_api::Access access);
// The one that a command works in.
std::string NamespaceOf(const nomad_api::Access& access);

// NOT_FOUND if there is none.
absl::StatusOr<http::Json> ReadPlugin(const nomad_api::Session& session, const std::string& plugin,
                                      std::map<std::string, std::string> query = {});

// One for a single writer, with a file system.
struct NewVolume {
  nomad::VolumeName name;
  std::string plugin;
  core::Context parameters;
  int64_t least_bytes = 0;
  int64_t most_bytes = 0;  // Older versions refuse a minimum without a maximum.
  std::string fs_type;
  config::VolumeSecrets secrets;
  std::map<std::string, std::string> source;  // For a copy: its "SnapshotID" or its "CloneID".
};

// It also grows a volume that exists.
nomad_api::Call CreateCall(const NewVolume& volume);
nomad_api::Call ReadCall(const nomad::VolumeName& name);
nomad_api::Call DeleteCall(const nomad::VolumeName& name);
nomad_api::Call DeregisterCall(const nomad::VolumeName& name);

// Nomad adds the volume's secrets. CSI tells that it is ready in the answer to the same call.
nomad_api::Call SnapshotCall(const nomad::VolumeName& volume, const std::string& plugin,
                             const std::string& name, const core::Context& parameters);
nomad_api::Call DeleteSnapshotCall(const std::string& plugin, const std::string& snapshot_id,
                                   const config::VolumeSecrets& secrets);

std::string WithoutSecrets(const std::string& text, const config::VolumeSecrets& secrets);
// The same for such a call's error.
absl::Status FitToShow(const absl::Status& status, const config::VolumeSecrets& secrets);

}  // namespace shim::disks
