#include <sys/mount.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>

#include "commands/sample/services.h"
#include "core/model/mounts.h"
#include "lib/base/status.h"
#include "lib/os/file.h"
#include "lib/os/mounts.h"
#include "lib/os/system.h"

namespace shim::sample {
namespace {

constexpr int64_t kBytesPerInode = 16 << 10;

// As for a real mount, doubled and trailing slashes make no difference.
bool IsAt(const Use& use, const std::string& path) {
  const auto plain = [](const std::string& text) {
    return std::filesystem::path(text + "/").lexically_normal().string();
  };
  return use.path == path || plain(use.path) == plain(path);
}

const Use* FindUse(const Scene& scene, const std::vector<Use>& uses, const std::string& path = "") {
  for (const Use& use : uses) {
    if (use.node == scene.options.node_id && (path.empty() || IsAt(use, path))) return &use;
  }
  return nullptr;
}

absl::StatusOr<Disk> FindHere(const Scene& scene, const std::string& id) {
  if (scene.visit.path.empty()) return absl::InvalidArgumentError("the path is missing");
  const bool mounts =
      scene.visit.method == "NodeStageVolume" || scene.visit.method == "NodePublishVolume";
  if (scene.options.local_disk && mounts && id.find_first_of("./") == std::string::npos)
    RETURN_IF_ERROR(os::MakeFolders(scene.backend.Folder(Kind::kVolume, id), 0755));
  ASSIGN_OR_RETURN(Disk volume, scene.backend.Find(Kind::kVolume, id));
  RETURN_IF_ERROR(ForgetLostMounts(scene, volume));
  return volume;
}

// A mount outlasts its record if the volume was detached while the node's plugin was down.
absl::Status Unmount(const Scene& scene, const Disk& volume, std::vector<Use>& uses,
                     const std::string& path) {
  std::error_code error;
  const bool mounted =
      FindUse(scene, uses, path) != nullptr ||
      std::filesystem::equivalent(path, scene.backend.Folder(Kind::kVolume, volume.id), error) ||
      error == std::errc::not_connected;  // A dead FUSE mount cannot say whose it is.
  if (!scene.options.no_mounts && mounted && umount(path.c_str()) != 0) {
    return absl::InternalError(os::Error("cannot unmount " + path).message());
  }
  std::erase_if(
      uses, [&](const Use& use) { return use.node == scene.options.node_id && IsAt(use, path); });
  return absl::OkStatus();
}

// What must hold before a node first touches a volume.
template <typename Request>
absl::Status CheckArrival(const Scene& scene, const Disk& volume, const Request& request) {
  const std::string& node = scene.options.node_id;
  if (!scene.options.no_attach) {
    const auto attachment = volume.attachments.find(node);
    const auto device = request.publish_context().find("device");
    if (attachment == volume.attachments.end()) {
      RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume.id + " is not attached to node " + node));
    } else if (device == request.publish_context().end() ||
               device->second != attachment->second.device) {
      RETURN_IF_ERROR(scene.OutOfOrder("the publish context of volume " + volume.id +
                                       " lacks the device that its attach named"));
    }
  }
  if (!IsSingleNode(request.volume_capability())) return absl::OkStatus();
  // A real node cannot see the others, so this is noted and never refused.
  for (const auto* uses : {&volume.stages, &volume.publishes}) {
    for (const Use& use : *uses) {
      if (use.node == node || !scene.backend.IsAlive(use.node)) continue;
      scene.visit.two_nodes = true;
      scene.visit.violation = "volume " + volume.id + " is also mounted on node " + use.node;
    }
  }
  return absl::OkStatus();
}

absl::Status Stage(const Scene& scene, const pb::NodeStageVolumeRequest& request,
                   pb::NodeStageVolumeResponse&) {
  const std::string& path = request.staging_target_path();
  RETURN_IF_ERROR(CheckCapability(request.volume_capability()));
  ASSIGN_OR_RETURN(Disk volume, FindHere(scene, request.volume_id()));
  RETURN_IF_ERROR(CheckArrival(scene, volume, request));
  if (FindUse(scene, volume.stages, path) != nullptr) return absl::OkStatus();
  if (const Use* other = FindUse(scene, volume.stages)) {
    RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume.id + " is staged at " + other->path));
  }
  if (!os::Exists(path) && !scene.options.make_staging) {
    RETURN_IF_ERROR(scene.OutOfOrder("the staging folder " + path + " does not exist"));
  }
  if (scene.options.grown_stage_fails && volume.grown)
    return absl::InternalError("resize2fs: Permission denied to resize filesystem");
  if (scene.options.reformat)
    RETURN_IF_ERROR(EmptyFolder(scene.backend.Folder(Kind::kVolume, volume.id)));
  RETURN_IF_ERROR(os::MakeFolders(path, 0750));
  RETURN_IF_ERROR(BindMount(scene, scene.backend.Folder(Kind::kVolume, volume.id), path,
                            request.volume_capability(), false));
  volume.stages.push_back({scene.options.node_id, path, os::BootId()});
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::Status Unstage(const Scene& scene, const pb::NodeUnstageVolumeRequest& request,
                     pb::NodeUnstageVolumeResponse&) {
  ASSIGN_OR_RETURN(Disk volume, FindHere(scene, request.volume_id()));
  const Use* publish = FindUse(scene, volume.publishes);
  if (publish != nullptr &&
      FindUse(scene, volume.stages, request.staging_target_path()) != nullptr) {
    RETURN_IF_ERROR(
        scene.OutOfOrder("volume " + volume.id + " is still published at " + publish->path));
  }
  RETURN_IF_ERROR(Unmount(scene, volume, volume.stages, request.staging_target_path()));
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::Status Publish(const Scene& scene, const pb::NodePublishVolumeRequest& request,
                     pb::NodePublishVolumeResponse&) {
  const std::string& path = request.target_path();
  const std::string& staging = request.staging_target_path();
  RETURN_IF_ERROR(CheckCapability(request.volume_capability()));
  ASSIGN_OR_RETURN(Disk volume, FindHere(scene, request.volume_id()));
  std::string from = scene.backend.Folder(Kind::kVolume, volume.id);
  if (scene.options.no_stage) {
    RETURN_IF_ERROR(CheckArrival(scene, volume, request));
  } else if (staging.empty() || FindUse(scene, volume.stages, staging) == nullptr) {
    RETURN_IF_ERROR(scene.OutOfOrder("volume " + volume.id + " is not staged at " + staging));
  } else {
    from = staging;
  }
  if (const Use* publish = FindUse(scene, volume.publishes, path)) {
    if (publish->read_only == request.readonly()) return absl::OkStatus();
    return absl::AlreadyExistsError("volume " + volume.id + " is published there in another mode");
  }
  RETURN_IF_ERROR(os::MakeFolders(path, 0755));
  RETURN_IF_ERROR(BindMount(scene, from, path, request.volume_capability(), request.readonly()));
  volume.publishes.push_back({scene.options.node_id, path, os::BootId(), request.readonly()});
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::Status Unpublish(const Scene& scene, const pb::NodeUnpublishVolumeRequest& request,
                       pb::NodeUnpublishVolumeResponse&) {
  ASSIGN_OR_RETURN(Disk volume, FindHere(scene, request.volume_id()));
  RETURN_IF_ERROR(Unmount(scene, volume, volume.publishes, request.target_path()));
  rmdir(request.target_path().c_str());
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::StatusOr<Disk> FindMounted(const Scene& scene, const std::string& id) {
  ASSIGN_OR_RETURN(Disk volume, FindHere(scene, id));
  const std::string& path = scene.visit.path;
  if (FindUse(scene, volume.publishes, path) == nullptr &&
      FindUse(scene, volume.stages, path) == nullptr) {
    return absl::NotFoundError("volume " + id + " is not mounted at " + path);
  }
  return volume;
}

absl::Status Stats(const Scene& scene, const pb::NodeGetVolumeStatsRequest& request,
                   pb::NodeGetVolumeStatsResponse& answer) {
  ASSIGN_OR_RETURN(const Disk volume, FindMounted(scene, request.volume_id()));
  const absl::StatusOr<std::string> trouble =
      os::ReadFile(request.volume_path() + "/.abnormal", 1024);
  answer.mutable_volume_condition()->set_abnormal(trouble.ok());
  answer.mutable_volume_condition()->set_message(trouble.value_or("it is well"));
  int64_t bytes = 0;
  int64_t inodes = 1;
  std::error_code error;
  std::error_code gone;
  using Files = std::filesystem::recursive_directory_iterator;
  for (Files file(scene.backend.Folder(Kind::kVolume, volume.id), error); !error && file != Files();
       file.increment(error)) {
    ++inodes;
    const auto size = static_cast<int64_t>(file->file_size(gone));
    if (!gone) bytes += size;
  }
  if (error) return os::Error("cannot measure " + volume.id, error.value());
  const int64_t total = volume.file_system > 0 ? volume.file_system : volume.capacity;
  AddUsage(answer, pb::VolumeUsage::BYTES, bytes, total);
  AddUsage(answer, pb::VolumeUsage::INODES, inodes, total / kBytesPerInode);
  return absl::OkStatus();
}

absl::Status NodeExpand(const Scene& scene, const pb::NodeExpandVolumeRequest& request,
                        pb::NodeExpandVolumeResponse& answer) {
  ASSIGN_OR_RETURN(Disk volume, FindMounted(scene, request.volume_id()));
  if (volume.capacity < request.capacity_range().required_bytes()) {
    RETURN_IF_ERROR(scene.OutOfOrder("the controller has not expanded volume " + volume.id));
  }
  answer.set_capacity_bytes(volume.capacity);
  volume.file_system = 0;
  return scene.backend.Save(Kind::kVolume, volume);
}

absl::Status NodeCapabilities(const Scene& scene, const pb::NodeGetCapabilitiesRequest&,
                              pb::NodeGetCapabilitiesResponse& answer) {
  using Rpc = pb::NodeServiceCapability::RPC;
  for (const Rpc::Type type : {Rpc::STAGE_UNSTAGE_VOLUME, Rpc::GET_VOLUME_STATS, Rpc::EXPAND_VOLUME,
                               Rpc::VOLUME_CONDITION}) {
    if (type == Rpc::STAGE_UNSTAGE_VOLUME ? scene.options.no_stage : scene.options.basic) continue;
    answer.add_capabilities()->mutable_rpc()->set_type(type);
  }
  return absl::OkStatus();
}

absl::Status NodeInfo(const Scene& scene, const pb::NodeGetInfoRequest&,
                      pb::NodeGetInfoResponse& answer) {
  answer.set_node_id(scene.options.node_id);
  if (!scene.options.zone.empty())
    (*answer.mutable_accessible_topology()->mutable_segments())[kZoneKey] = scene.options.zone;
  return absl::OkStatus();
}

}  // namespace

absl::Status BindMount(const Scene& scene, const std::string& from, const std::string& to,
                       const pb::VolumeCapability& capability, bool read_only) {
  if (scene.options.no_mounts) return absl::OkStatus();
  const std::map<std::string, uint64_t> known = {{"ro", MS_RDONLY},
                                                 {"noexec", MS_NOEXEC},
                                                 {"nosuid", MS_NOSUID},
                                                 {"nodev", MS_NODEV},
                                                 {"noatime", MS_NOATIME}};
  uint64_t flags = read_only ? MS_RDONLY : 0;
  for (const std::string& flag : capability.mount().mount_flags()) {
    if (known.contains(flag)) flags |= known.at(flag);
  }
  if (mount(from.c_str(), to.c_str(), nullptr, MS_BIND, nullptr) != 0) {
    return os::Error("cannot mount " + to);
  }
  if (flags != 0 &&
      mount(nullptr, to.c_str(), nullptr, MS_BIND | MS_REMOUNT | flags, nullptr) != 0) {
    absl::Status error = os::Error("cannot set the flags of " + to);
    umount(to.c_str());
    return error;
  }
  return absl::OkStatus();
}

absl::Status ForgetLostMounts(const Scene& scene, Disk& volume) {
  if (FindUse(scene, volume.stages) == nullptr && FindUse(scene, volume.publishes) == nullptr) {
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const core::MountTable table,
                   scene.options.no_mounts ? core::MountTable() : os::ReadMounts());
  const auto lost = [&](const Use& use) {
    if (use.node != scene.options.node_id) return false;
    std::error_code error;
    const std::string path = std::filesystem::canonical(use.path, error);
    if (error == std::errc::not_connected) return false;  // A dead FUSE mount is still there.
    if (error || use.boot_id != os::BootId()) return true;
    return !scene.options.no_mounts &&
           std::none_of(table.begin(), table.end(),
                        [&path](const core::Mount& mount) { return mount.path == path; });
  };
  if (std::erase_if(volume.stages, lost) + std::erase_if(volume.publishes, lost) == 0) {
    return absl::OkStatus();
  }
  return scene.backend.Save(Kind::kVolume, volume);
}

void AddNode(Methods& methods, const Options& options) {
  AddAll(methods, "Node", NodeCapabilities, NodeInfo, Publish, Unpublish, Stats, NodeExpand);
  if (options.no_stage) return;
  AddAll(methods, "Node", Stage, Unstage);
}

}  // namespace shim::sample
