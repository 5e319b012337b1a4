// The node's calls for a disk of the disk server.
#include <endian.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/mount.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "commands/sample/services.h"
#include "lib/base/status.h"
#include "lib/os/file.h"

namespace shim::sample {
namespace {

constexpr auto kResizeExt4 = _IOW('f', 16, uint64_t);  // EXT4_IOC_RESIZE_FS
constexpr off_t kBlockCountOffset = 1024 + 4;          // In ext4's superblock.

absl::StatusOr<const NbdDevice*> DeviceAt(const Scene& scene, const std::string& id,
                                          const std::string& path) {
  const auto device = scene.devices.find(id);
  if (device != scene.devices.end() && device->second->IsMountedAt(path))
    return device->second.get();
  return absl::NotFoundError("volume " + id + " is not mounted at " + path);
}

absl::Status UnmountAny(const std::string& path) {
  if (path.empty()) return absl::InvalidArgumentError("the path is missing");
  if (umount(path.c_str()) == 0 || errno == EINVAL || errno == ENOENT) return absl::OkStatus();
  return absl::InternalError(os::Error("cannot unmount " + path).message());
}

// As resize2fs does, it asks the kernel only if there is room, and then needs CAP_SYS_RESOURCE.
absl::StatusOr<int64_t> Grow(const NbdDevice& device, const std::string& path) {
  ASSIGN_OR_RETURN(const int64_t size, device.Rescan());
  ASSIGN_OR_RETURN(const os::Descriptor disk, os::Open(device.path(), O_RDONLY));
  uint32_t old_blocks = 0;
  if (pread(disk.get(), &old_blocks, sizeof old_blocks, kBlockCountOffset) < 0)
    return os::Error("cannot read " + device.path());
  uint64_t blocks = size / NbdDevice::kBlockSize;
  if (blocks <= le32toh(old_blocks)) return size;
  ASSIGN_OR_RETURN(const os::Descriptor folder, os::Open(path, O_RDONLY));
  if (ioctl(folder.get(), kResizeExt4, &blocks) != 0)
    return absl::InternalError(os::Error("cannot grow the file system at " + path).message());
  return size;
}

// Like most block plugins, it fails if the file system cannot be grown to fill its disk.
absl::Status StageDisk(const Scene& scene, const pb::NodeStageVolumeRequest& request,
                       pb::NodeStageVolumeResponse&) {
  const std::string& path = request.staging_target_path();
  RETURN_IF_ERROR(CheckCapability(request.volume_capability()));
  if (DeviceAt(scene, request.volume_id(), path).ok()) return absl::OkStatus();
  const auto name = request.publish_context().find("device");
  if (name == request.publish_context().end())
    return absl::InvalidArgumentError("the publish context lacks the device");
  RETURN_IF_ERROR(UnmountAny(path));  // What an earlier process has mounted has lost its disk.
  const auto old = scene.devices.find(request.volume_id());
  if (old != scene.devices.end() && old->second->IsMounted())
    return absl::FailedPreconditionError("volume " + request.volume_id() + " is mounted elsewhere");
  scene.devices.erase(request.volume_id());
  ASSIGN_OR_RETURN(auto made, NbdDevice::Connect(scene.options.disk_server, name->second));
  if (scene.options.make_staging) RETURN_IF_ERROR(os::MakeFolders(path, 0750));
  if (mount(made->path().c_str(), path.c_str(), "ext4", 0, nullptr) != 0)
    return os::Error("cannot mount " + made->path() + " at " + path);
  if (absl::Status grown = Grow(*made, path).status(); !grown.ok()) {
    umount(path.c_str());
    return grown;
  }
  scene.devices[request.volume_id()] = std::move(made);
  return absl::OkStatus();
}

absl::Status UnstageDisk(const Scene& scene, const pb::NodeUnstageVolumeRequest& request,
                         pb::NodeUnstageVolumeResponse&) {
  RETURN_IF_ERROR(UnmountAny(request.staging_target_path()));
  const auto device = scene.devices.find(request.volume_id());
  if (device == scene.devices.end()) return absl::OkStatus();
  if (device->second->IsMounted())
    return absl::FailedPreconditionError("volume " + request.volume_id() + " is still in use");
  scene.devices.erase(device);
  return absl::OkStatus();
}

absl::Status PublishDisk(const Scene& scene, const pb::NodePublishVolumeRequest& request,
                         pb::NodePublishVolumeResponse&) {
  const std::string& staging = request.staging_target_path();
  RETURN_IF_ERROR(CheckCapability(request.volume_capability()));
  if (!DeviceAt(scene, request.volume_id(), staging).ok()) {
    scene.visit.violation = "volume " + request.volume_id() + " is not staged at " + staging;
    return absl::FailedPreconditionError(scene.visit.violation);
  }
  if (DeviceAt(scene, request.volume_id(), request.target_path()).ok()) return absl::OkStatus();
  RETURN_IF_ERROR(os::MakeFolders(request.target_path(), 0755));
  return BindMount(scene, staging, request.target_path(), request.volume_capability(),
                   request.readonly());
}

absl::Status UnpublishDisk(const Scene&, const pb::NodeUnpublishVolumeRequest& request,
                           pb::NodeUnpublishVolumeResponse&) {
  RETURN_IF_ERROR(UnmountAny(request.target_path()));
  rmdir(request.target_path().c_str());
  return absl::OkStatus();
}

absl::Status DiskStats(const Scene& scene, const pb::NodeGetVolumeStatsRequest& request,
                       pb::NodeGetVolumeStatsResponse& answer) {
  RETURN_IF_ERROR(DeviceAt(scene, request.volume_id(), request.volume_path()).status());
  struct statvfs system = {};
  if (statvfs(request.volume_path().c_str(), &system) != 0)
    return os::Error("cannot measure " + request.volume_path());
  AddUsage(answer, pb::VolumeUsage::BYTES, (system.f_blocks - system.f_bfree) * system.f_frsize,
           system.f_blocks * system.f_frsize);
  AddUsage(answer, pb::VolumeUsage::INODES, system.f_files - system.f_ffree, system.f_files);
  answer.mutable_volume_condition()->set_message("it is mounted");
  return absl::OkStatus();
}

absl::Status ExpandDisk(const Scene& scene, const pb::NodeExpandVolumeRequest& request,
                        pb::NodeExpandVolumeResponse& answer) {
  ASSIGN_OR_RETURN(const NbdDevice* device,
                   DeviceAt(scene, request.volume_id(), request.volume_path()));
  ASSIGN_OR_RETURN(const int64_t size, Grow(*device, request.volume_path()));
  answer.set_capacity_bytes(size);
  return absl::OkStatus();
}

}  // namespace

void AddDiskNode(Methods& methods) {
  AddAll(methods, "Node", StageDisk, UnstageDisk, PublishDisk, UnpublishDisk, DiskStats,
         ExpandDisk);
}

}  // namespace shim::sample
