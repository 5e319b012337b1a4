#include "commands/disks/resize.h"

#include "lib/base/status.h"
#include "lib/base/text.h"

namespace shim::disks {
namespace {

using base::SizeText;

bool IsInUse(const swarm::Volume& volume) {
  return std::ranges::any_of(volume.publications, [](const swarm::Publication& there) {
    return there.phase == swarm::Phase::kInUse && !there.declined;
  });
}

// Many plugins grow the file system at each stage, and fail the stage if ext4 refuses.
absl::Status CheckRightToGrow(const Driver& driver, const swarm::Volume& volume) {
  ASSIGN_OR_RETURN(const std::vector<std::string> rights, driver.session().PluginCapabilities());
  if (volume.block || std::ranges::count(rights, "CAP_SYS_RESOURCE") > 0) return absl::OkStatus();
  return absl::FailedPreconditionError(
      "the plugin lacks CAP_SYS_RESOURCE, so it could not grow an ext4 file system, and might "
      "never "
      "mount the volume again; first run: csi-shim wrap " +
      base::Quoted(driver.name()) + " --replace --all-nodes --registry REPOSITORY");
}

class Resizing {
 public:
  Resizing(const Driver& driver, const swarm::Volume& volume, int64_t bytes)
      : driver_(driver), volume_(volume), bytes_(bytes) {}

  absl::StatusOr<std::string> Look(const swarm::Cluster& store) {
    const auto found = std::ranges::find(*store.disks, volume_.csi_id, &swarm::Disk::csi_id);
    disk_ = found == store.disks->end() ? swarm::Disk{.csi_id = volume_.csi_id} : *found;
    disk_.size = std::max(disk_.size, volume_.capacity);
    if (!size_before_) size_before_ = disk_.size;
    asked_ = asked_ || (disk_.disk_due && disk_.asked == bytes_);
    if (!asked_) {
      ASSIGN_OR_RETURN(std::string awaited, Ask());
      if (!awaited.empty()) return awaited;
    }
    const std::string trouble = disk_.error.empty() ? "" : ": " + disk_.error;
    if (disk_.size < bytes_ && disk_.disk_due) return "growing the disk" + trouble;
    // The plugin may have rounded the size down.
    if (disk_.size < bytes_ && disk_.size == size_before_) {
      return absl::FailedPreconditionError(
          disk_.error.empty() ? "another resize has called this one off" : disk_.error);
    }
    if (!disk_.file_system_due || !IsInUse(driver_.Record(volume_.id).value_or(volume_))) return "";
    return "growing the file system" + trouble;
  }

  const swarm::Disk& disk() const { return disk_; }

 private:
  absl::StatusOr<std::string> Ask() {
    // The plugin may have rounded the last size up.
    if (bytes_ < disk_.size && bytes_ != disk_.asked) {
      return absl::FailedPreconditionError("it has " + SizeText(disk_.size) +
                                           ", and a volume is never made smaller");
    }
    const bool grows = bytes_ > disk_.size;
    // Its own size calls off a resize that the plugin keeps failing.
    if (!grows && !disk_.disk_due) return "";
    if (grows && !driver_.offers().online_resize() && !volume_.publications.empty()) {
      return absl::FailedPreconditionError(
          "the plugin grows only volumes that are detached; stop its users, run " +
          inspect::CommandFor("wait", volume_.name) + ", and try again");
    }
    if (grows) RETURN_IF_ERROR(CheckRightToGrow(driver_, volume_));
    swarm::Disk wanted = disk_;
    wanted.asked = bytes_;
    wanted.disk_due = grows;
    wanted.error.clear();
    const absl::Status written = driver_.session().Store(wanted);
    asked_ = written.ok();
    return AfterWrite(written);
  }

  const Driver& driver_;
  const swarm::Volume& volume_;
  const int64_t bytes_;
  swarm::Disk disk_;
  std::optional<int64_t> size_before_;
  bool asked_ = false;
};

}  // namespace

absl::StatusOr<api::Resized> Resize(const Driver& driver, const swarm::Volume& volume,
                                    int64_t bytes, const Patience& patience) {
  if (driver.offers().size_is_nominal()) {
    return absl::FailedPreconditionError(
        "with " + driver.name() + ", a volume can fill its whole share, so give that more room");
  }
  if (!driver.offers().resize()) {
    return absl::FailedPreconditionError(
        driver.name() +
        " cannot grow a volume, as it lacks EXPAND_VOLUME or its profile hides that");
  }
  Resizing resizing(driver, volume, bytes);
  RETURN_IF_ERROR(driver.Await(patience, std::bind_front(&Resizing::Look, &resizing)));
  api::Resized resized;
  resized.set_name(admin::Utf8(volume.name));
  resized.set_volume_id(admin::Utf8(volume.csi_id));
  resized.set_size_bytes(static_cast<double>(resizing.disk().size));
  resized.set_file_system_waits(resizing.disk().file_system_due);
  return resized;
}

}  // namespace shim::disks
