#include "commands/disks/nomad_calls.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include "lib/base/text.h"
#include "proxy/csi/scrub.h"

namespace shim::disks {
namespace {

using http::Json;

constexpr char kRights[] = "csi-write-volume and plugin:read";
constexpr char kSnapshots[] = "/v1/volumes/snapshot";

nomad_api::Call VolumeCall(const std::string& verb, const std::string& method,
                           const nomad::VolumeName& name, const std::string& below) {
  return {.what = verb + " the volume",
          .right = method == "GET" ? "read-job" : kRights,
          .method = method,
          .path = "/v1/volume/csi/" + http::Escape(name.id) + below,
          .query = {{"namespace", name.space}}};
}

csi::Hidden HiddenOf(const config::VolumeSecrets& secrets) {
  csi::Hidden hidden;
  csi::HideSecrets(secrets.secrets.value_or(core::Context()), hidden);
  for (const std::string& flag : secrets.mount_flags.value_or(std::vector<std::string>()))
    csi::HideMountFlag(flag, hidden);
  return hidden;
}

}  // namespace

nomad_api::Access Patient(nomad_api::Access access) {
  access.timeout = absl::Hours(1);
  return access;
}

std::string NamespaceOf(const nomad_api::Access& access) {
  return access.space.empty() || access.space == "*" ? "default" : access.space;
}

absl::StatusOr<Json> ReadPlugin(const nomad_api::Session& session, const std::string& plugin,
                                std::map<std::string, std::string> query) {
  const nomad_api::Call read = {.what = "read the plugin " + plugin,
                                .right = "plugin:read",
                                .path = "/v1/plugin/csi/" + http::Escape(plugin),
                                .query = std::move(query)};
  ASSIGN_OR_RETURN(Json json, session.Get(read, "plugin not found"));
  if (!json.is_null()) return json;
  return absl::NotFoundError("Nomad has no plugin " + plugin + ": see nomad plugin status");
}

nomad_api::Call CreateCall(const NewVolume& volume) {
  const Json capability = {{"AccessMode", "single-node-writer"}, {"AttachmentMode", "file-system"}};
  Json json = {{"ID", volume.name.id},
               {"Name", volume.name.id},
               {"Namespace", volume.name.space},
               {"PluginID", volume.plugin},
               {"Parameters", volume.parameters},
               {"RequestedCapacityMin", volume.least_bytes},
               {"RequestedCapacityMax", volume.most_bytes},
               // Without them, Nomad takes those of a volume in use for changed.
               {"MountOptions", Json::object()},
               {"RequestedCapabilities", Json::array({capability})}};
  if (volume.secrets.secrets) json["Secrets"] = *volume.secrets.secrets;
  if (volume.secrets.mount_flags) json["MountOptions"]["MountFlags"] = *volume.secrets.mount_flags;
  if (!volume.fs_type.empty()) json["MountOptions"]["FSType"] = volume.fs_type;
  json.update(Json(volume.source));
  nomad_api::Call call = VolumeCall("create", "PUT", volume.name, "/create");
  call.body = http::Dump({{"Volumes", Json::array({json})}});
  return call;
}

nomad_api::Call ReadCall(const nomad::VolumeName& name) {
  return VolumeCall("read", "GET", name, "");
}

nomad_api::Call DeleteCall(const nomad::VolumeName& name) {
  return VolumeCall("delete", "DELETE", name, "/delete");
}

nomad_api::Call DeregisterCall(const nomad::VolumeName& name) {
  return VolumeCall("deregister", "DELETE", name, "");
}

nomad_api::Call SnapshotCall(const nomad::VolumeName& volume, const std::string& plugin,
                             const std::string& name, const core::Context& parameters) {
  const Json snapshot = {{"SourceVolumeID", volume.id},
                         {"PluginID", plugin},
                         {"Name", name},
                         {"Parameters", parameters}};
  return {.what = "take a snapshot",
          .right = kRights,
          .method = "PUT",
          .path = kSnapshots,
          .query = {{"namespace", volume.space}},
          .body = http::Dump({{"Snapshots", Json::array({snapshot})}})};
}

nomad_api::Call DeleteSnapshotCall(const std::string& plugin, const std::string& snapshot_id,
                                   const config::VolumeSecrets& secrets) {
  nomad_api::Call call = {.what = "delete the snapshot",
                          .right = kRights,
                          .method = "DELETE",
                          .path = kSnapshots,
                          .query = {{"plugin_id", plugin}, {"snapshot_id", snapshot_id}}};
  if (!secrets.secrets) return call;
  std::vector<std::string> pairs;
  for (const auto& [key, value] : *secrets.secrets) {
    // A header has one line, and this one's commas separate its secrets.
    const std::string pair = absl::StrCat(key, "=", value);
    if (pair.find_first_of(",\r\n") == std::string::npos) pairs.push_back(pair);
  }
  call.headers["X-Nomad-CSI-Secrets"] = absl::StrJoin(pairs, ",");
  return call;
}

std::string WithoutSecrets(const std::string& text, const config::VolumeSecrets& secrets) {
  return csi::Scrub(text, HiddenOf(secrets));
}

absl::Status FitToShow(const absl::Status& status, const config::VolumeSecrets& secrets) {
  if (status.ok()) return status;
  const csi::Hidden hidden = HiddenOf(secrets);
  if (!hidden.empty() && status.message().size() >= nomad_api::kMaxQuotedBytes) {
    return {status.code(),
            "Nomad's answer is left out, as it may be cut inside a secret: see csi-shim trace on "
            "the controller's host"};
  }
  // Nomad makes a list even of one error.
  return {status.code(),
          absl::StrReplaceAll(csi::Scrub(base::Why(status), hidden),
                              {{R"(1 error occurred:\n\t* )", ""}, {R"(\n\n)", ""}})};
}

}  // namespace shim::disks
