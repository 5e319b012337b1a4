#include <absl/strings/str_cat.h>
#include <unistd.h>

#include "commands/sample/services.h"
#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::sample {
namespace {

constexpr int64_t kDefaultCapacity = int64_t{1} << 30;

absl::Status ControllerCapabilities(const Scene& scene, const pb::ControllerGetCapabilitiesRequest&,
                                    pb::ControllerGetCapabilitiesResponse& answer) {
  using Rpc = pb::ControllerServiceCapability::RPC;
  std::vector types = {Rpc::CREATE_DELETE_VOLUME, Rpc::LIST_VOLUMES};
  if (!scene.options.no_attach)
    types.insert(types.end(), {Rpc::PUBLISH_UNPUBLISH_VOLUME, Rpc::LIST_VOLUMES_PUBLISHED_NODES});
  if (!scene.options.basic)
    types.insert(types.end(), {Rpc::CREATE_DELETE_SNAPSHOT, Rpc::CLONE_VOLUME, Rpc::EXPAND_VOLUME});
  for (const Rpc::Type type : types) answer.add_capabilities()->mutable_rpc()->set_type(type);
  return absl::OkStatus();
}

void Describe(const Disk& disk, pb::Volume& volume) {
  volume.set_volume_id(disk.id);
  volume.set_capacity_bytes(disk.capacity);
  (*volume.mutable_volume_context())["name"] = disk.name;
}

std::string SourceId(const pb::VolumeContentSource& source) {
  return source.has_volume() ? source.volume().volume_id() : source.snapshot().snapshot_id();
}

absl::StatusOr<std::string> SourceFolder(const Backend& backend,
                                         const pb::VolumeContentSource& source) {
  if (!source.has_snapshot() && !source.has_volume()) return "";
  const Kind kind = source.has_volume() ? Kind::kVolume : Kind::kSnapshot;
  ASSIGN_OR_RETURN(const Disk disk, backend.Find(kind, SourceId(source)));
  return backend.Folder(kind, disk.id);
}

// What follows the copying of the files from the folder `from`.
absl::Status FinishCopy(const Scene& scene, const Disk& volume, const std::string& from) {
  if (scene.options.copy_in_place) {
    const absl::StatusOr<Disk> snapshot = scene.backend.Find(Kind::kSnapshot, volume.source);
    return scene.backend.MergeInto(volume, snapshot.ok() ? snapshot->source : volume.source);
  }
  if (scene.options.copy_drops_owners) return absl::OkStatus();
  return CopyOwners(from, scene.backend.Folder(Kind::kVolume, volume.id));
}

absl::Status CheckAccess(const Scene& scene, const pb::VolumeCapability& capability) {
  RETURN_IF_ERROR(CheckCapability(capability));
  if (scene.options.serve_disks.empty() || IsSingleNode(capability)) return absl::OkStatus();
  return absl::InvalidArgumentError("an ext4 disk is for a single node");
}

absl::Status Create(const Scene& scene, const pb::CreateVolumeRequest& request,
                    pb::CreateVolumeResponse& answer) {
  if (request.name().empty() || request.volume_capabilities().empty()) {
    return absl::InvalidArgumentError("a volume needs a name and a capability");
  }
  for (const auto& each : request.volume_capabilities()) RETURN_IF_ERROR(CheckAccess(scene, each));
  const int64_t least = request.capacity_range().required_bytes();
  const int64_t most = request.capacity_range().limit_bytes();
  if (least < 0 || most < 0 || (most > 0 && least > most)) {
    return absl::OutOfRangeError("no capacity fits the range");
  }
  const std::string name =
      request.name().substr(0, scene.options.short_names ? 16 : std::string::npos);
  const pb::VolumeContentSource source =
      scene.options.ignore_source ? pb::VolumeContentSource() : request.volume_content_source();
  absl::StatusOr<Disk> disk = scene.backend.FindNamed(Kind::kVolume, name);
  if (!disk.ok() || scene.options.not_idempotent) {
    ASSIGN_OR_RETURN(const std::string from, SourceFolder(scene.backend, source));
    disk = Disk{.name = name, .capacity = least > 0 ? least : most, .source = SourceId(source)};
    if (disk->capacity == 0) disk->capacity = kDefaultCapacity;
    RETURN_IF_ERROR(scene.backend.Create(Kind::kVolume, *disk, from));
    if (!from.empty()) RETURN_IF_ERROR(FinishCopy(scene, *disk, from));
  } else if (disk->capacity < least || (most > 0 && disk->capacity > most)) {
    return absl::AlreadyExistsError("the volume " + request.name() + " has another capacity");
  } else if (disk->source != SourceId(source)) {
    return absl::AlreadyExistsError("the volume " + request.name() + " has another source");
  }
  scene.visit.volume_id = disk->id;
  Describe(*disk, *answer.mutable_volume());
  if (!scene.options.zone.empty()) {
    const auto& asked = request.accessibility_requirements().requisite();
    pb::Topology& place = *answer.mutable_volume()->add_accessible_topology();
    (*place.mutable_segments())[kZoneKey] = scene.options.zone;
    const auto& preferred = request.accessibility_requirements().preferred();
    if (!preferred.empty() && !scene.options.local_disk) place = preferred[0];
    if (!asked.empty()) place = asked[0];
  }
  if (!disk->source.empty()) *answer.mutable_volume()->mutable_content_source() = source;
  return absl::OkStatus();
}

// The first stage or publish on a node that is alive: that one, or any if `node` is empty.
std::string LiveUse(const Scene& scene, const Disk& volume, const std::string& node) {
  for (const auto* uses : {&volume.publishes, &volume.stages}) {
    for (const Use& use : *uses) {
      if ((!node.empty() && use.node != node) || !scene.backend.IsAlive(use.node)) continue;
      return absl::StrCat("volume ", volume.id, " is still ",
                          uses == &volume.stages ? "staged" : "published", " on node ", use.node);
    }
  }
  return "";
}

absl::Status Delete(const Scene& scene, const pb::DeleteVolumeRequest& request,
                    pb::DeleteVolumeResponse&) {
  const absl::StatusOr<Disk> volume = scene.backend.Find(Kind::kVolume, request.volume_id());
  if (!volume.ok()) return absl::IsNotFound(volume.status()) ? absl::OkStatus() : volume.status();
  if (!volume->attachments.empty()) {
    RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume->id + " is still attached to node " +
                                     volume->attachments.begin()->first));
  } else if (const std::string use = LiveUse(scene, *volume, ""); !use.empty()) {
    RETURN_IF_ERROR(scene.OutOfOrder(use));
  }
  for (const auto& [node, attachment] : volume->attachments) {
    unlink(scene.backend.DeviceFile(node, attachment.device).c_str());
  }
  return scene.backend.Delete(Kind::kVolume, *volume);
}

absl::Status Attach(const Scene& scene, const pb::ControllerPublishVolumeRequest& request,
                    pb::ControllerPublishVolumeResponse& answer) {
  const std::string& node = request.node_id();
  if (node.empty()) return absl::InvalidArgumentError("the node's ID is missing");
  if (request.readonly()) return absl::InvalidArgumentError("read-only attaches are not offered");
  RETURN_IF_ERROR(CheckAccess(scene, request.volume_capability()));
  ASSIGN_OR_RETURN(Disk volume, scene.backend.Find(Kind::kVolume, request.volume_id()));
  if (!volume.attachments.contains(node)) {
    Attachment made = {.device = "/dev/disk/by-id/" + volume.id,
                       .single_node = IsSingleNode(request.volume_capability())};
    for (const auto& [other, attachment] : volume.attachments) {
      if (!made.single_node && !attachment.single_node) continue;
      RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume.id + " is attached to node " + other));
      scene.visit.two_nodes |= scene.backend.IsAlive(other);
    }
    if (!scene.options.serve_disks.empty()) {
      if (scene.options.reformat)
        RETURN_IF_ERROR(EmptyFolder(scene.backend.Folder(Kind::kVolume, volume.id)));
      ASSIGN_OR_RETURN(const int64_t number, scene.backend.Count("attach"));
      made.device = absl::StrCat(volume.id, "@", number);  // No other attach has had this name.
    } else if (scene.options.device_names) {
      made.device = scene.visit.device;
      const std::string taken = scene.backend.DeviceFile(node, made.device);
      if (os::Exists(taken)) {
        scene.visit.violation = "device " + made.device + " is already in use on node " + node;
        return absl::InternalError(scene.visit.violation);
      }
      RETURN_IF_ERROR(os::ReplaceFile(taken, volume.id));
    }
    volume.attachments[node] = made;
    RETURN_IF_ERROR(scene.backend.Save(Kind::kVolume, volume));
  }
  (*answer.mutable_publish_context())["device"] = volume.attachments[node].device;
  return absl::OkStatus();
}

absl::Status Detach(const Scene& scene, const pb::ControllerUnpublishVolumeRequest& request,
                    pb::ControllerUnpublishVolumeResponse&) {
  absl::StatusOr<Disk> volume = scene.backend.Find(Kind::kVolume, request.volume_id());
  if (!volume.ok()) return absl::IsNotFound(volume.status()) ? absl::OkStatus() : volume.status();
  if (const std::string use = LiveUse(scene, *volume, request.node_id()); !use.empty()) {
    RETURN_IF_ERROR(scene.OutOfOrder(use));
  }
  const auto meant = [&request](const std::string& node) {
    return request.node_id().empty() || request.node_id() == node;
  };
  for (const auto& [node, attachment] : volume->attachments) {
    if (meant(node)) unlink(scene.backend.DeviceFile(node, attachment.device).c_str());
  }
  std::erase_if(volume->attachments, [&](const auto& entry) { return meant(entry.first); });
  for (auto* uses : {&volume->publishes, &volume->stages}) {
    std::erase_if(
        *uses, [&](const Use& use) { return meant(use.node) && !scene.backend.IsAlive(use.node); });
  }
  return scene.backend.Save(Kind::kVolume, *volume);
}

absl::Status Validate(const Scene& scene, const pb::ValidateVolumeCapabilitiesRequest& request,
                      pb::ValidateVolumeCapabilitiesResponse& answer) {
  RETURN_IF_ERROR(scene.backend.Find(Kind::kVolume, request.volume_id()).status());
  if (request.volume_capabilities().empty()) {
    return absl::InvalidArgumentError("there is no capability to validate");
  }
  for (const auto& capability : request.volume_capabilities()) {
    if (CheckAccess(scene, capability).ok()) continue;
    answer.set_message(CheckCapability(capability).ok() ? "only a single node is supported"
                                                        : "only mounts are supported");
    return absl::OkStatus();
  }
  *answer.mutable_confirmed()->mutable_volume_capabilities() = request.volume_capabilities();
  *answer.mutable_confirmed()->mutable_volume_context() = request.volume_context();
  *answer.mutable_confirmed()->mutable_parameters() = request.parameters();
  return absl::OkStatus();
}

absl::Status ListVolumes(const Scene& scene, const pb::ListVolumesRequest& request,
                         pb::ListVolumesResponse& answer) {
  for (const std::string& id : scene.backend.Ids(Kind::kVolume)) {
    const absl::StatusOr<Disk> volume = scene.backend.Find(Kind::kVolume, id);
    if (id < request.starting_token() || !volume.ok()) continue;
    if (request.max_entries() > 0 && answer.entries_size() == request.max_entries()) {
      answer.set_next_token(id);
      break;
    }
    pb::ListVolumesResponse::Entry& entry = *answer.add_entries();
    Describe(*volume, *entry.mutable_volume());
    for (const auto& [node, attachment] : volume->attachments)
      entry.mutable_status()->add_published_node_ids(node);
  }
  return absl::OkStatus();
}

absl::Status Expand(const Scene& scene, const pb::ControllerExpandVolumeRequest& request,
                    pb::ControllerExpandVolumeResponse& answer) {
  ASSIGN_OR_RETURN(Disk volume, scene.backend.Find(Kind::kVolume, request.volume_id()));
  if (scene.options.offline_expand && !volume.attachments.empty())
    RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume.id + " is attached"));
  if (volume.file_system == 0) volume.file_system = volume.capacity;
  volume.capacity = std::max(volume.capacity, request.capacity_range().required_bytes());
  volume.grown = true;
  answer.set_capacity_bytes(volume.capacity);
  answer.set_node_expansion_required(true);
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::Status CreateSnapshot(const Scene& scene, const pb::CreateSnapshotRequest& request,
                            pb::CreateSnapshotResponse& answer) {
  if (request.name().empty()) return absl::InvalidArgumentError("a snapshot needs a name");
  absl::StatusOr<Disk> disk = scene.backend.FindNamed(Kind::kSnapshot, request.name());
  if (!disk.ok() || scene.options.not_idempotent) {
    ASSIGN_OR_RETURN(const Disk volume,
                     scene.backend.Find(Kind::kVolume, request.source_volume_id()));
    disk = Disk{.name = request.name(), .capacity = volume.capacity, .source = volume.id};
    const std::string from = scene.backend.Folder(Kind::kVolume, volume.id);
    RETURN_IF_ERROR(scene.backend.Create(Kind::kSnapshot, *disk, from));
    RETURN_IF_ERROR(CopyOwners(from, scene.backend.Folder(Kind::kSnapshot, disk->id)));
  } else if (disk->source != request.source_volume_id()) {
    return absl::AlreadyExistsError("the snapshot " + request.name() + " is of another volume");
  }
  pb::Snapshot& snapshot = *answer.mutable_snapshot();
  snapshot.set_snapshot_id(disk->id);
  snapshot.set_source_volume_id(disk->source);
  snapshot.set_size_bytes(disk->capacity);
  snapshot.mutable_creation_time()->set_seconds(disk->created);
  snapshot.set_ready_to_use(!os::Exists(scene.options.root + "/snapshots-unready"));
  return absl::OkStatus();
}

absl::Status DeleteSnapshot(const Scene& scene, const pb::DeleteSnapshotRequest& request,
                            pb::DeleteSnapshotResponse&) {
  const absl::StatusOr<Disk> disk = scene.backend.Find(Kind::kSnapshot, request.snapshot_id());
  if (!disk.ok()) return absl::IsNotFound(disk.status()) ? absl::OkStatus() : disk.status();
  return scene.backend.Delete(Kind::kSnapshot, *disk);
}

}  // namespace

void AddController(Methods& methods, const Options& options) {
  AddAll(methods, "Controller", ControllerCapabilities, Create, Delete, Validate, ListVolumes,
         Expand, CreateSnapshot, DeleteSnapshot);
  if (options.no_attach) return;
  AddAll(methods, "Controller", Attach, Detach);
}

}  // namespace shim::sample
